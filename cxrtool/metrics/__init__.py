"""Classification metrics, for one weighting of the images or for many at once. `registry` lists them."""
