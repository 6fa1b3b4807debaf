"""One module for each kind of field, and the schema that binds a table to them."""
