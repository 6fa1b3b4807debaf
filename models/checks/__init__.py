"""Faults in the data or the model that accuracy alone would hide.

Each module has a function `check`, from `Evidence` to any number of `Finding`s. `every.py` runs
them.
"""
