"""Scores that the same reference code gave to the same tokens before."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rocm_images.common.files import write_atomically
from rocm_images.common.hashing import fingerprint, sha256_hex
from rocm_images.plan.keys import files_digest
from rocm_images.plan.project_files import read_folder
from rocm_images.registry.layering import BACKPORTS_STEP
from rocm_images.smoke.model_cache import model_files
from rocm_images.smoke.observed import Score
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace

_KEPT_SCORES = 3000
_SCORES = TypeAdapter(dict[str, Score])


def _reference_layers(workspace: Workspace, subject: ImageUnderTest) -> tuple[str, ...]:
    """The image's layers, without the backports if those change only vLLM.

    The reference cannot import vLLM, so such a layer has no part in a score.
    """
    patched = subject.facts.files if subject.facts else {}
    only_vllm = patched and all(path.startswith("vllm/") for path in patched)
    if only_vllm and workspace.engine.last_step(subject.image) == BACKPORTS_STEP:
        return subject.image.layers[:-1]
    return subject.image.layers


def reference_code(workspace: Workspace, subject: ImageUnderTest) -> str:
    """A hash of all the code and settings that compute a score."""
    runner = files_digest(read_folder(workspace.project.runner_dir))
    return fingerprint([_reference_layers(workspace, subject), subject.image.environment, runner])


def _weights(model: Path) -> list[object]:
    """Tells models apart without reading them."""
    found = {name: (path, path.stat()) for name, path in model_files(model).items()}
    return [
        [name, str(path), stat.st_size, stat.st_ctime_ns] for name, (path, stat) in found.items()
    ]


def answer_key(answer: Mapping[str, Any]) -> str:
    """A hash of a request and the served tokens, wherever in a test they come."""
    # The order of keys counts, since a chat template writes tools in that order.
    return sha256_hex(json.dumps({**answer, "request": {**answer["request"], "id": 0}}))


def cache_path(folder: Path, code: str, model: Path, adapter: str | None) -> Path:
    return folder / "scores" / f"{fingerprint([code, _weights(model), adapter])}.json"


class ScoreCache:
    """The latest scores of one reference and model. It only saves time, so it raises no error."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, it keeps nothing."""
        self._path = path
        self._scores = self._read()

    def _read(self) -> dict[str, Score]:
        if self._path:
            with suppress(OSError, ValueError):
                return _SCORES.validate_python(json.loads(self._path.read_bytes()))
        return {}

    def get(self, key: str) -> Score | None:
        return self._scores.get(key)

    def keep(self, used: Mapping[str, Score]) -> None:
        if not self._path or not used:
            return
        # Another reference may have scored for the same model meanwhile.
        older = [item for item in self._read().items() if item[0] not in used]
        latest = dict([*older, *used.items()][-_KEPT_SCORES:])
        # Unlike pydantic's, this JSON keeps infinities.
        content = json.dumps(_SCORES.dump_python(latest)).encode()
        with suppress(OSError):
            write_atomically(self._path, content)
