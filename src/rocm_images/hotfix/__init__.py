"""Puts the Python backports on top of an image that this tool did not build."""
