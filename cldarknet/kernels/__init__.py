"""How to compute: a kernel family, a tile and packed weights for each operation."""
