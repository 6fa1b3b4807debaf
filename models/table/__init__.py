"""The columnar table, and what its cells mean as numbers, dates and labels."""
