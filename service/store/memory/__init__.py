"""What a model with `remember` keeps: training records, predictions, outcomes and their totals."""
