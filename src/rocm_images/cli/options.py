"""The flags that commands share, and the settings and project that they lead to."""

import argparse
import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rocm_images.common.errors import InputError
from rocm_images.common.settings import Settings
from rocm_images.common.sizes import parse_size

if TYPE_CHECKING:
    from rocm_images.plan.image import Image
    from rocm_images.store.workspace import Workspace

_NAME_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_URL = (r"https?://[^\s]+", "https://host/path")
_FORMS = {
    "registry": (
        rf"(?:[A-Za-z0-9.-]+|\[[0-9a-f:]+\])(?::[0-9]{{1,5}})?(?:/{_NAME_PART})+",
        "ghcr.io/my-org/vllm",
    ),
    "builder": (r"[A-Za-z][\w.-]*", "my-builder"),
    "base_image": (r"[A-Za-z0-9][\w.:/@-]*", "host/debian:trixie"),
    "build_network": (r"default|host", "host"),
    "max_jobs": (r"[1-9][0-9]{0,3}", "8"),
    "pypi_index": _URL,
    "rocm_index": _URL,
    "conda_channel": _URL,
}


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


_READERS: dict[str, Callable[[str], object]] = {"DIR": _path, "FILE": _path, "SIZE": parse_size}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _variable(name: str) -> str:
    return f"ROCM_IMAGES_{name.upper()}"


def add_retry_failed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--retry-failed", action="store_true", help="test a staged digest again that has failed"
    )


def add_shared(parser: argparse.ArgumentParser) -> None:
    """Every command takes these, so that a script can pass the same flags to each."""
    shared = parser.add_argument_group("shared options")
    shared.add_argument(
        "--matrix", type=Path, metavar="FILE", help="default: ./matrix.yaml, else the bundled one"
    )
    shared.add_argument(
        "--only", action="append", default=[], metavar="GLOB", help="image ids; repeatable"
    )
    shared.add_argument("--json", action="store_true", help="print the result as JSON")
    shared.add_argument("--dry-run", action="store_true", help="say what would happen")
    shared.add_argument("--debug", action="store_true", help="show a traceback on errors")
    site = parser.add_argument_group("site settings (also as ROCM_IMAGES_<NAME> variables)")
    for field in dataclasses.fields(Settings):
        site.add_argument(_flag(field.name), **field.metadata)


def _base_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "rocm-images"


def settings_from(args: argparse.Namespace) -> Settings:
    """A flag wins over its variable, and an empty flag turns the variable off."""
    values: dict[str, Any] = {}
    for field in dataclasses.fields(Settings):
        name, given = field.name, getattr(args, field.name)
        text = (os.environ.get(_variable(name), "") if given is None else given).strip()
        if not text:
            continue
        origin = _variable(name) if given is None else _flag(name)
        if name in _FORMS and not re.fullmatch(_FORMS[name][0], text):
            raise InputError(
                f"{origin}: {text!r} is not valid", f"Write it like '{_FORMS[name][1]}'."
            )
        values[name] = _READERS.get(field.metadata["metavar"], str)(text)
        if field.metadata["metavar"] == "FILE" and not values[name].is_file():
            raise InputError(f"{origin}: {text} is not a file", "Check the path.")
    values.setdefault("cache", _base_folder("XDG_CACHE_HOME", ".cache"))
    values.setdefault("state", _base_folder("XDG_STATE_HOME", ".local/state"))
    return Settings(**values)


def environment_from(entries: Sequence[str]) -> dict[str, str]:
    """The values of --env."""
    for entry in entries:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*=[^\x00-\x1f\x7f]*", entry):
            problem = "is not valid" if "=" in entry else "has no value"
            raise InputError(f"--env {entry!r} {problem}", "Write it like 'NAME=value'.")
    return dict(entry.split("=", 1) for entry in entries)


def workspace_from(args: argparse.Namespace) -> "Workspace":
    from rocm_images.plan.project_files import load_project
    from rocm_images.store.workspace import Workspace

    return Workspace(lambda: load_project(args.matrix), settings_from(args))


def selected_images(args: argparse.Namespace, workspace: "Workspace") -> "tuple[Image, ...]":
    """Those that --only names, else the one for this machine."""
    from rocm_images.cli.output import print_note
    from rocm_images.plan.planner import make_plan
    from rocm_images.release.host_choice import images_for_host

    plan = make_plan(workspace.project)
    if args.only:
        return plan.select(args.only)
    images, reason = images_for_host(workspace, plan)
    print_note(reason)
    return images
