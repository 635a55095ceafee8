"""From a graph to plans on a device."""
