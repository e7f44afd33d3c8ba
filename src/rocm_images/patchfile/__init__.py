"""The patch format, and applying a series to a source tree."""
