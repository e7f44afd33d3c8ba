"""The last step of every image: patched Python files, environment and labels on any base."""

import re
from collections.abc import Mapping

from rocm_images.adapters.bake import Target
from rocm_images.adapters.patch_changes import Changes, PatchedFile
from rocm_images.core.diff import Kind, kind_of
from rocm_images.core.hashing import sha256_hex
from rocm_images.core.labels import CarriedPatch, ImageFacts
from rocm_images.stages.build.contexts import Contexts
from rocm_images.stages.build.outputs import staged_as
from rocm_images.stages.workspace import Workspace

IMAGE = "image"


def files_of_kind(changes: Changes, kind: Kind) -> dict[str, PatchedFile | None]:
    return {path: file for path, file in changes.files.items() if kind_of(path) is kind}


def with_patches(facts: ImageFacts, changes: Changes) -> ImageFacts:
    python = files_of_kind(changes, Kind.PYTHON)
    patches = tuple(
        CarriedPatch(
            name=trial.patch.name,
            subject=trial.patch.subject,
            origin=trial.patch.origin,
            scenario=trial.patch.scenario,
            state=trial.state.value,
            python_only=trial.patch.python_only,
            lines={p: lines for p, lines in changes.lines[trial.patch.name].items() if p in python},
        )
        for trial in changes.trials
    )
    files = {path: file and sha256_hex(file.content) for path, file in python.items()}
    return facts.model_copy(update={"patches": patches, "files": files})


def environment_lines(environment: Mapping[str, str]) -> str:
    """A Dockerfile cannot set variables whose names it doesn't know, so this part is generated."""
    escaped = {name: re.sub(r'([\\"$])', r"\\\1", value) for name, value in environment.items()}
    return "".join(f'ENV {n}="{v}"\n' for n, v in sorted(escaped.items()))


def backports_targets(
    workspace: Workspace,
    contexts: Contexts,
    *,
    base: str,
    site_packages: str,
    files: Mapping[str, PatchedFile | None],
    facts: ImageFacts,
    environment: Mapping[str, str],
    tag: str,
) -> dict[str, Target]:
    """Targets of which IMAGE is the one to build. `base` is a `docker-image://` or `target:` name.

    `files` lie below `site_packages`. Unless one is deleted, nothing runs and the base's layers
    are not even fetched.
    """
    placed = {f"{site_packages.strip('/')}/{path}": file for path, file in files.items()}
    written = {path: file.content for path, file in placed.items() if file}
    executable = frozenset(path for path, file in placed.items() if file and file.executable)
    deleted = "".join(f"/{path}\0" for path, file in placed.items() if not file)
    targets: dict[str, Target] = {}
    if placed:
        targets["patched"] = {
            "context": contexts.of_files("vllm", workspace.project.recipes["vllm"]),
            "target": "patched",
            "args": {"BACKPORTS_BASE": "trimmed" if deleted else "unpatched"},
            "contexts": {
                **contexts.vllm_placeholders(),
                "unpatched": base,
                "backports": contexts.of_files("backports", written, executable),
                "deletions": contexts.of_files("deletions", {"paths": deleted.encode()}),
            },
        }
    dockerfile = f"FROM patched\n{environment_lines(environment)}".encode()
    targets[IMAGE] = {
        "context": contexts.of_files("environment", {"Dockerfile": dockerfile}),
        "contexts": {"patched": "target:patched" if placed else base},
        "labels": facts.to_labels(),
        **staged_as(workspace, tag),
    }
    return targets
