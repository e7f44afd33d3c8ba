"""Builds, tests and publishes vLLM images per ROCm version and gfx target."""

import sys

from rocm_images.former_names import FormerNames

# First, so that stale bytecode folders of the former packages cannot answer in its place.
sys.meta_path.insert(0, FormerNames())
