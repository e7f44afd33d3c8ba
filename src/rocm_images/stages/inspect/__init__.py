"""The checks that need no GPU, on an image, a library or a folder."""

from rocm_images.stages.inspect.image import inspect_staged

__all__ = ["inspect_staged"]
