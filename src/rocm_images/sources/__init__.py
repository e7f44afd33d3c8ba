"""Downloads: vLLM's releases, git revisions and package indexes."""
