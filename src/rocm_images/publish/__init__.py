"""Gives release tags to a digest that passed the gate, and takes them back."""
