"""Finds known causes in a log."""
