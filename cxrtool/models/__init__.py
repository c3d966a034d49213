"""A file for each network, loaded on use, and a registry of their defaults that imports no Keras."""
