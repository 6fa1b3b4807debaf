"""Predicting, and the shapes in which answers are given."""
