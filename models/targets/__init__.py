"""What a model predicts: its classes, loss, decision and metrics."""
