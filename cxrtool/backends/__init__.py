"""Keras on TensorFlow or JAX: starting it, and compiling models. Only `loading` may be imported before it starts."""
