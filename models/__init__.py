"""The NumPy core: from a table of records to a classifier. No HTTP and no database."""
