"""Reads rules.toml, and finds the rules that hold for a model on an image."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from rocm_images.choose.launch import Flags
from rocm_images.common.version_ranges import in_range


@dataclass(frozen=True, kw_only=True)
class Case:
    """A model, and where it is to run."""

    types: Collection[str]
    traits: Collection[str]
    template: str | None
    targets: Sequence[str]
    release: str | None
    packages: Collection[str]


@dataclass(frozen=True, kw_only=True)
class Rule:
    source: str
    types: Sequence[str] = ()
    traits: Sequence[str] = ()
    any_trait: Sequence[str] = ()
    without_trait: str | None = None
    template: str = ""
    on: Sequence[str] = ()
    not_on: Sequence[str] = ()
    vllm: str | None = None
    without_package: str = ""

    flags: Flags = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    warning: str = ""
    refusal: str = ""
    instead: str = ""

    def _fits_template(self, template: str | None) -> bool:
        if not self.template:
            return True
        return bool(self.types) if template is None else bool(re.search(self.template, template))

    def holds_for(self, case: Case) -> bool:
        def one_of(wanted: Sequence[str], found: Collection[str]) -> bool:
            return not wanted or any(each in found for each in wanted)

        return (
            one_of(self.types, case.types)
            and one_of(self.any_trait, case.traits)
            and all(trait in case.traits for trait in self.traits)
            and self.without_trait not in case.traits
            and self._fits_template(case.template)
            and one_of(self.on, case.targets)
            and not all(target in self.not_on for target in case.targets)
            and in_range(case.release, self.vllm)
            and self.without_package not in case.packages
        )


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("rules.toml").read_text(encoding="utf-8"))


def all_rules() -> list[Rule]:
    """A parser's rule is short for one with these flags, and holds only for a model that chats."""
    rules = [Rule(**entry) for entry in _table()["rule"]]
    for kind, more in (("tool-call", {"enable-auto-tool-choice": True}), ("reasoning", {})):
        for entry in map(dict, _table()[f"{kind}-parser"]):
            flags = {**more, f"{kind}-parser": entry.pop("name")}
            rules.append(Rule(**entry, traits=["generates"], flags=flags))
    return rules


def rules_for(case: Case) -> list[Rule]:
    return [rule for rule in all_rules() if rule.holds_for(case)]


def tested_as(architectures: Sequence[str]) -> list[str]:
    """With those whose miniatures run the same code in vLLM."""
    same = _table()["tested-as"]
    return [*architectures, *(same[name] for name in architectures if name in same)]
