"""Plain NumPy, in float64 and NCHW, for everything that the kernels compute."""
