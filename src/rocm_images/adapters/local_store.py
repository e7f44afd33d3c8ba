"""Staging and release tags in the local engine, for use without a registry."""

from collections.abc import Mapping

from rocm_images.adapters.engine import Engine
from rocm_images.core.records import Record


class LocalStore:
    """An image's id stands for its digest. Records live in the state folder alone."""

    def __init__(self, engine: Engine, repository: str = "vllm-rocm") -> None:
        self.engine = engine
        self.releases = repository
        self.staging = f"{repository}-staging"

    def _id(self, reference: str) -> str | None:
        image = self.engine.find(reference)
        return image.id if image else None

    def staged(self, tag: str) -> str | None:
        return self._id(f"{self.staging}:{tag}")

    def staged_reference(self, digest: str) -> str:
        return digest

    def released(self, tag: str) -> str | None:
        return self._id(f"{self.releases}:{tag}")

    def released_labels(self, digest: str) -> Mapping[str, str]:
        image = self.engine.find(digest)
        return image.labels if image else {}

    def release(self, digest: str, tag: str) -> None:
        self.engine.tag(digest, self.releases, tag)

    def load_record(self, digest: str, name: str) -> Record | None:
        return None

    def save_record(self, record: Record) -> None:
        pass
