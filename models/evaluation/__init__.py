"""Metrics, drift and explanations."""
