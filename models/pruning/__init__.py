"""Removing the links, units and fields that a network can do without."""
