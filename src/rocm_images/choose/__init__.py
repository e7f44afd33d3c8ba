"""Helps a person find and compare published images."""
