"""Importing, checking and refreshing backports."""
