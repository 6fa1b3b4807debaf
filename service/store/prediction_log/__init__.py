"""What a model with `remember` keeps: training sets, a log of predictions, and outcomes.

A row is a training record or one prediction. Rows never change; they are only removed. Every time
in this package is in whole microseconds since 1970.
"""
