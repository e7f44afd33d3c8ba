"""The bundled shapes of miniatures, which a scenario names by their real model."""

from functools import cache
from typing import Any

from rocm_images.common.errors import suggest
from rocm_images.common.files import read_yaml
from rocm_images.common.validation import invalid
from rocm_images.plan.project_files import bundled_root


@cache
def _shapes() -> dict[str, Any]:
    return dict(read_yaml(bundled_root() / "smoke_tests/runner/miniatures/shapes.yaml").data)


def merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def with_bundled_shape(server: Any) -> Any:
    """A server as it was written, laid over its miniature's shape unless it has a whole one."""
    miniature = server.get("miniature") if isinstance(server, dict) else None
    if not isinstance(miniature, dict) or not isinstance(miniature.get("of"), str):
        return server
    if isinstance(miniature.get("config"), dict) and "model_type" in miniature["config"]:
        return server
    if miniature["of"] not in _shapes():
        hint = "Give it a 'config' with a 'model_type', or name a bundled shape."
        hint += f" {suggest(miniature['of'], _shapes())}"
        raise invalid("has no shape", hint, "miniature")
    return merged(_shapes()[miniature["of"]], server)
