"""One normaliser a canonical field. Each takes a column, and judges every value on its own."""
