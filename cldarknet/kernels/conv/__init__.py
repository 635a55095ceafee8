"""The families of convolution, and the choice among them."""
