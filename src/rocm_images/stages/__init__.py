"""Build, inspect, smoke and publish, each for one image."""
