"""Fitting one fold, from its training images alone: recipes, the epoch loop and heads."""
