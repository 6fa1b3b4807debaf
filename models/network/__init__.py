"""Layers, activations, losses, back-propagation and optimisers."""
