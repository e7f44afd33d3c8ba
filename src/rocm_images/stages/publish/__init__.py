"""Gives release tags to a digest that passed the gate, and takes them back."""

from rocm_images.stages.publish.promotion import (
    Publication,
    publish,
    published_digest,
    withdrawal,
)

__all__ = ["Publication", "publish", "published_digest", "withdrawal"]
