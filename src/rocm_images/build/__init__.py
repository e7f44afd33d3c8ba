"""Builds an image into the staging repository, reusing every part that is already there."""
