"""Site settings. Each field is a flag and a ROCM_IMAGES_* variable, and none feeds a key."""

from dataclasses import dataclass, field
from pathlib import Path

from rocm_images.common.sizes import DEFAULT_LIMIT


def _flag(metavar: str, description: str) -> dict[str, str]:
    return {"metavar": metavar, "help": description}


@dataclass(frozen=True, kw_only=True)
class Settings:
    cache: Path = field(metadata=_flag("DIR", "sources and other downloads"))
    state: Path = field(metadata=_flag("DIR", "records and logs"))
    registry: str | None = field(
        default=None, metadata=_flag("HOST/REPO", "where to publish; without it, the local engine")
    )
    builder: str | None = field(default=None, metadata=_flag("NAME", "the buildx builder"))
    base_image: str | None = field(
        default=None, metadata=_flag("IMAGE", "stands in for the stacks' Debian base image")
    )
    build_network: str | None = field(
        default=None, metadata=_flag("MODE", "the network for build steps: default or host")
    )
    max_jobs: str | None = field(
        default=None, metadata=_flag("N", "compiler processes; default: by cores and memory")
    )
    pypi_index: str | None = field(default=None, metadata=_flag("URL", "a mirror of PyPI"))
    rocm_index: str | None = field(
        default=None, metadata=_flag("URL", "a mirror of AMD's package index")
    )
    conda_channel: str | None = field(
        default=None, metadata=_flag("URL", "a mirror of conda-forge")
    )
    ca_bundle: Path | None = field(
        default=None, metadata=_flag("FILE", "the certificates to trust, also inside builds")
    )
    model_cache: Path | None = field(
        default=None, metadata=_flag("DIR", "where test models are kept")
    )
    layer_limit: int = field(
        default=DEFAULT_LIMIT, metadata=_flag("SIZE", "the largest layer (default: 10GB)")
    )
    sysfs: Path | None = field(
        default=None, metadata=_flag("DIR", "stands for /sys when looking for GPUs")
    )
