"""Published architectures, built around weights that have timm's names. Each ends in its last feature map.

They are written once, with `Parts`, and become an ONNX graph when they are frozen or a Keras model when they learn.
"""
