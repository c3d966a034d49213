"""Published architectures, built around weights that have timm's names. Each ends in its last feature map."""
