"""ONNX graphs: written as NumPy code on symbolic arrays, differentiated, and run by ONNX Runtime."""
