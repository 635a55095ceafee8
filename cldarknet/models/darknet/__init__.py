"""Reading a Darknet cfg and its weights as a graph."""
