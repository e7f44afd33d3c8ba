"""A small client for OCI registries: resolve, list, mount, tag and attach."""
