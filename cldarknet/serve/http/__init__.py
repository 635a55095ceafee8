"""The service's HTTP side: who may ask, how bodies are read, and the routes."""
