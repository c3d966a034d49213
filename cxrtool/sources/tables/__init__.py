"""Label tables: from bytes to cells, from cells to columns with roles, and from rows to images."""
