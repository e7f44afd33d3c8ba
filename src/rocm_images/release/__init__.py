"""Takes images through build, inspect, smoke and publish."""
