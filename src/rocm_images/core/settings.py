"""Site settings. Each field is a flag and a ROCM_IMAGES_* variable, and none feeds a key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def _setting(metavar: str, description: str) -> Any:
    return field(default=None, metadata={"metavar": metavar, "help": description})


@dataclass(frozen=True, kw_only=True)
class Settings:
    cache: Path = field(metadata={"metavar": "DIR", "help": "sources and other downloads"})
    state: Path = field(metadata={"metavar": "DIR", "help": "records and logs"})
    registry: str | None = _setting("HOST/REPO", "where to publish; without it, the local engine")
    builder: str | None = _setting("NAME", "the buildx builder")
    base_image: str | None = _setting("IMAGE", "stands in for the stacks' Debian base image")
    build_network: str | None = _setting("MODE", "the network for build steps: default or host")
    max_jobs: str | None = _setting("N", "compiler processes; default: by cores and memory")
    pypi_index: str | None = _setting("URL", "a mirror of PyPI")
    rocm_index: str | None = _setting("URL", "a mirror of AMD's package index")
    conda_channel: str | None = _setting("URL", "a mirror of conda-forge")
    ca_bundle: Path | None = _setting("FILE", "the certificates to trust, also inside builds")
    model_cache: Path | None = _setting("DIR", "where test models are kept")
    sysfs: Path | None = _setting("DIR", "stands for /sys when looking for GPUs")
