"""A file for each network, loaded on use, and a table of their defaults that imports no Keras."""
