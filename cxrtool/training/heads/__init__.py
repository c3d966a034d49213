"""Classifiers on fixed features. Each is a few arrays, so that it is saved without a pickle."""
