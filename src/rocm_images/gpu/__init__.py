"""This host's GPUs, their names, and access to them."""
