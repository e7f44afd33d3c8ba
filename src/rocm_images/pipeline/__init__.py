"""Runs the stages over many images."""
