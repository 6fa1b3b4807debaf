"""Readers that turn each kind of body into the one table."""
