"""From a cfg and its weights to a graph, and from a graph to plans on a device."""
