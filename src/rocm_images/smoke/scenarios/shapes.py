"""Gives a miniature the bundled shape that its scenario names by the real model."""

from collections.abc import Mapping
from typing import Any

from rocm_images.common.errors import suggest
from rocm_images.common.validation import invalid


def merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def with_shape(server: Any, shapes: Mapping[str, Any]) -> Any:
    """A server as it was written, laid over its miniature's shape unless it has a whole one."""
    miniature = server.get("miniature") if isinstance(server, dict) else None
    if not isinstance(miniature, dict) or not isinstance(miniature.get("of"), str):
        return server
    if isinstance(miniature.get("config"), dict) and "model_type" in miniature["config"]:
        return server
    if miniature["of"] not in shapes:
        hint = "Give it a 'config' with a 'model_type', or name a bundled shape."
        hint += f" {suggest(miniature['of'], shapes)}"
        raise invalid("has no shape", hint, "miniature")
    return merged(shapes[miniature["of"]], server)
