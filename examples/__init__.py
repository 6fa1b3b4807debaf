"""The example data, which the console trains on in one click."""
