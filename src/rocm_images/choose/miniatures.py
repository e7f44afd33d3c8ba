"""Which families and quantisations passed as miniatures: a real shape with few, seeded layers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from rocm_images.evidence.records import Outcome, ScenarioResult, ServerReport, SmokeRecord

UNSUPPORTED = "unsupported"
UNQUANTISED = "16-bit"
_PREFIX = "miniature-"
_AGAINST_ITSELF = " against the image's plainest path"
_BEST_FIRST = (Outcome.PASSED, UNSUPPORTED, Outcome.NOT_TESTED, Outcome.FAILED)


@dataclass(frozen=True)
class MiniatureResult:
    family: str
    of: str
    architecture: str
    quantisation: str
    status: str
    plainest_path: bool = False
    """It was compared with the image's own vLLM, which shows fewer faults than transformers."""

    @property
    def kind(self) -> str:
        return self.quantisation + (_AGAINST_ITSELF if self.plainest_path else "")


def is_of_miniatures(result: ScenarioResult) -> bool:
    """One that started no server on this target can be told only by its name."""
    servers = result.servers
    if not servers:
        return result.name.startswith(_PREFIX)
    return all(each.miniature and not each.miniature.narrow for each in servers)


def status_of(servers: Sequence[ServerReport]) -> str:
    """Of servers that differ only in their settings. One that is unsupported spoils no pass."""
    tried = [each for each in servers if not each.unsupported]
    if any(each.status == Outcome.FAILED for each in tried):
        return Outcome.FAILED
    if any(each.status != Outcome.PASSED or each.reference_missed for each in tried):
        return Outcome.NOT_TESTED
    return Outcome.PASSED if tried else UNSUPPORTED


def miniature_results(record: SmokeRecord) -> list[MiniatureResult]:
    found = []
    for result in record.results.values():
        family, servers = result.name.removeprefix(_PREFIX), result.servers
        served = (server.miniature for server in servers)
        for each in dict.fromkeys(each for each in served if each and not each.narrow):
            status = status_of([server for server in servers if server.miniature == each])
            shape = (each.of, each.architecture, each.quantisation or UNQUANTISED)
            found.append(MiniatureResult(family, *shape, status, each.plainest_path))
        if not servers and is_of_miniatures(result):
            found.append(MiniatureResult(family, "", "", UNQUANTISED, result.label))
    return found


def by_status(results: Iterable[MiniatureResult]) -> dict[str, list[str]]:
    """Each family, with its quantisations unless it had none: `qwen3 (16-bit, awq)`."""
    results, listed = list(results), {}
    for status in _BEST_FIRST:
        names = []
        for family, same in groupby((e for e in results if e.status == status), lambda e: e.family):
            kinds = list(dict.fromkeys(each.kind for each in same))
            is_plain = all(e.kind == UNQUANTISED for e in results if e.family == family)
            names.append(family if is_plain else f"{family} ({', '.join(kinds)})")
        if names:
            listed[str(status)] = names
    return listed


def closest(
    results: Sequence[MiniatureResult], architectures: Sequence[str], quantisation: str
) -> tuple[str | None, str]:
    """The status of a model's own miniature, if it has one, and what the miniatures say of it."""
    family = [each for each in results if each.architecture in architectures]
    own = [each for each in family if each.quantisation == quantisation]
    if own:
        worst = max(own, key=lambda each: _BEST_FIRST.index(each.status))
        return worst.status, f"{worst.status} as a miniature of {worst.of} in {worst.kind}"
    said = ["no miniature of this architecture was tried"]
    if family:
        others = ", ".join(dict.fromkeys(f"{e.status} in {e.kind}" for e in family))
        said = [f"a miniature of {family[0].of} was not tried in {quantisation} ({others})"]
    passed = [e for e in results if (e.quantisation, e.status) == (quantisation, Outcome.PASSED)]
    if passed and quantisation != UNQUANTISED:
        said.append(f"{quantisation} passed in a miniature of {passed[0].of}")
    return None, "; ".join(said)
