"""The Docker engine and BuildKit."""
