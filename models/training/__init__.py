"""The stages of training, which `pipeline` runs in order."""
