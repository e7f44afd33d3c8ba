"""Image ids and the tags that follow from them."""

from packaging.version import Version

LOCAL_REPOSITORY = "vllm-rocm"
HOTFIX = "hotfix"
"""Ends the id of a hotfix image, and stands in its labels where others name their stack."""

SHORT_KEY = 8
UNTESTED_SUFFIX = "-untested"


def image_id(vllm: str, rocm: str | None, target: str) -> str:
    return f"v{vllm}-rocm{rocm}-{target}" if rocm else f"v{vllm}-{target}"


def immutable_tag(identifier: str, key: str) -> str:
    return f"{identifier}-{key[:SHORT_KEY]}"


def aliases(vllm: str, rocm: str | None, target: str) -> tuple[str, ...]:
    """The moving tags that an image may hold, most specific first."""
    return tuple(dict.fromkeys([image_id(vllm, rocm, target), f"v{vllm}-{target}", target]))


def version_order(vllm: str, rocm: str | None) -> tuple[Version, Version]:
    """Sorts older images first: by vLLM, then by ROCm, as numbers (7.2 < 7.14 < 10.0)."""
    return Version(vllm), Version(rocm or "0")
