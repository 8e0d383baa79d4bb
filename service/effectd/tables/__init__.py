"""Files to typed columns, and rows picked by conditions on them."""
