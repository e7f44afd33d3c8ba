"""The checks that need no GPU, on an image, a library or a folder."""
