"""Prompts inside an image, or at a running server, and judges the answers."""
