"""Where staged and published images and their records are kept."""
