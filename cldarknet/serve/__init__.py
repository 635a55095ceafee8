"""The detection service, and the ports of Darknet's demo."""
