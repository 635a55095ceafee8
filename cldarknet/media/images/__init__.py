"""Still pictures, from files to 8-bit pixels and back."""
