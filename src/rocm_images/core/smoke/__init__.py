"""Scenarios, the traffic that they stand for, and the judging of what came back."""
