"""The pretrained sentence encoder, behind the option `pretrained`."""
