"""Pure functions from float32 images `(N, H, W)` to components `(N, H, W, C)`. `registry` lists them."""
