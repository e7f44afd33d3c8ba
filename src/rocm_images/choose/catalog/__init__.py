"""A static site and a JSON index of what is published."""
