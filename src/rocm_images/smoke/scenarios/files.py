"""Reads scenario files."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from rocm_images.common.errors import InputError, suggest
from rocm_images.common.files import read_yaml
from rocm_images.common.model_names import is_folder_name
from rocm_images.common.validation import validate
from rocm_images.plan.matrix import Margins
from rocm_images.plan.project import Project
from rocm_images.plan.project_files import bundled_root, bundled_scenario_files
from rocm_images.smoke.scenarios.model import Defaults, PlatformDefaults, Scenario, Server
from rocm_images.smoke.scenarios.shapes import merged
from rocm_images.smoke.scenarios.steps import Platform

_NamesModel = TypeVar("_NamesModel", Server, PlatformDefaults)


def _with_folder_resolved(server: _NamesModel, beside: Path) -> _NamesModel:
    if not server.model or not is_folder_name(server.model):
        return server
    return server.model_copy(update={"model": str(beside / Path(server.model).expanduser())})


@cache
def _shapes() -> Any:
    return read_yaml(bundled_root() / "smoke_tests/runner/miniatures/shapes.yaml").data


def read_scenario(path: Path) -> Scenario:
    """Reads and checks a scenario. A model's folder is taken relative to the file."""
    scenario = validate(Scenario, read_yaml(path), _shapes())
    servers = tuple(_with_folder_resolved(server, path.parent) for server in scenario.servers)
    return scenario.model_copy(update={"servers": servers})


def load_scenarios(project: Project) -> dict[str, Scenario]:
    """Every scenario of the project, or an error with the file, line, key and fix."""
    return {name: read_scenario(path.absolute()) for name, path in project.scenario_files.items()}


def without_miniature(project: Project, release: str, architectures: Iterable[str]) -> list[str]:
    """Those that no scenario of the project serves as a miniature on that release."""
    fitted = (each.for_release(release) for each in load_scenarios(project).values())
    served = {s.miniature.architecture for each in fitted for s in each.servers if s.miniature}
    return [name for name in architectures if name not in served]


def check_files(project: Project) -> None:
    """Refuses a broken scenario or defaults file. A plan alone reads them only to hash them."""
    load_scenarios(project)
    load_defaults(project)


def endpoint_scenarios(project: Project) -> dict[str, Scenario]:
    """The scenarios that suit any server."""
    return {name: each for name, each in load_scenarios(project).items() if each.any_server}


def choose_scenarios(project: Project, wanted: Iterable[str]) -> dict[str, Scenario]:
    """Reads scenarios, given as names of the project's own or as paths of other files."""
    chosen = {}
    for entry in wanted:
        is_path = entry.lower().endswith((".yaml", ".yml")) or "/" in entry
        path = Path(entry) if is_path else project.scenario_files.get(entry.strip().lower())
        if path is None:
            raise InputError(f"unknown scenario {entry!r}", suggest(entry, project.scenario_files))
        chosen[path.stem.lower()] = read_scenario(path.absolute())
    return chosen


def _with_changes(defaults: Any, changes: Any) -> Any:
    """What a model needs says nothing of the one that replaces it."""
    parts = changes.items() if isinstance(changes, dict) else ()
    replaced = (name for name, part in parts if isinstance(part, dict) and "model" in part)
    return merged(merged(defaults, {name: {"memory": None} for name in replaced}), changes)


def load_defaults(project: Project) -> Defaults:
    """The bundled defaults, with the keys that the project's own file gives in their place."""
    bundled, own = read_yaml(project.runner_dir / "defaults.yaml"), project.own_defaults
    if own is None:
        return validate(Defaults, bundled)
    defaults = validate(Defaults, replace(own, data=_with_changes(bundled.data, own.data)))
    beside = Path(own.source).absolute().parent
    gpu, cpu = (_with_folder_resolved(each, beside) for each in (defaults.gpu, defaults.cpu))
    return defaults.model_copy(update={"gpu": gpu, "cpu": cpu})


@cache
def _bundled_defaults() -> Defaults:
    return validate(Defaults, read_yaml(bundled_root() / "smoke_tests/runner/defaults.yaml"))


@cache
def usual_margins(scenario_name: str, model: str, rounds: bool) -> Margins:
    """What the tool's own files give for such a server, whatever a project has made of them.

    `rounds` says that the server computes in 16 bits, as on a GPU.
    """
    defaults, path = _bundled_defaults(), bundled_scenario_files().get(scenario_name)
    platform: Platform = "gpu" if rounds else "cpu"
    own = (
        server.own_margins(rounds=rounds)
        for server in (read_scenario(path).servers if path else ())
        if (server.own_model or defaults.of(platform).model) == model and platform in server.only
    )
    usual = defaults.margins["half" if rounds else "float32"]
    return max(filter(None, own), key=lambda margins: margins.mean, default=usual)
