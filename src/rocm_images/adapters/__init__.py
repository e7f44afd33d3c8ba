"""The outside world: files, processes, the engine and registries."""
