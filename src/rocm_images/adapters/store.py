"""Where staged images, their records and release tags live: a registry or the local engine."""

from collections.abc import Mapping
from typing import Protocol

from rocm_images.core.records import Record


class Store(Protocol):
    @property
    def staging(self) -> str:
        """The repository that holds images before they are tested."""

    @property
    def releases(self) -> str:
        """The repository that users pull from."""

    def staged(self, tag: str) -> str | None:
        """The digest under a staging tag."""

    def staged_reference(self, digest: str) -> str:
        """The name by which an engine can run a staged digest."""

    def released(self, tag: str) -> str | None:
        """The digest under a release tag."""

    def released_labels(self, digest: str) -> Mapping[str, str]: ...

    def release(self, digest: str, tag: str) -> None:
        """Points a release tag at a staged digest. Only the publish stage calls this."""

    def load_record(self, digest: str, name: str) -> Record | None:
        """The record that was saved beside a staged image."""

    def save_record(self, record: Record) -> None: ...
