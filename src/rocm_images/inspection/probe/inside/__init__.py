"""Programs that run on an image's own Python, 3.10 or later, and that install nothing."""
