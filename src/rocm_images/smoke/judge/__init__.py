"""Decides whether the answers were right."""
