"""Reads which GPUs a binary holds code for. Every size and count in a binary is distrusted."""
