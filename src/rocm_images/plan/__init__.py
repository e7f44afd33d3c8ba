"""From the matrix and its files to images, keys and tags."""
