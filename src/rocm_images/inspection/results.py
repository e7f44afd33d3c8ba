"""What an inspection finds."""

from collections.abc import Iterable
from dataclasses import dataclass

from rocm_images.common.sizes import Layers
from rocm_images.evidence.records import Check, Package
from rocm_images.inspection.device_code.reader import Binary
from rocm_images.inspection.gfx_claims import GfxClaims

_SHOWN_PROBLEMS = 8


@dataclass(frozen=True, kw_only=True)
class Inspection:
    claims: GfxClaims
    gfx: tuple[str, ...]
    checks: tuple[Check, ...]
    binaries: tuple[Binary, ...]
    layers: Layers | None = None
    packages: tuple[Package, ...] = ()

    @property
    def failed(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "failed")


def judged(name: str, problems: Iterable[str], otherwise: str) -> Check:
    if not (found := list(dict.fromkeys(problems))):
        return Check(name=name, status="passed", detail=otherwise)
    if len(found) > _SHOWN_PROBLEMS:
        found[_SHOWN_PROBLEMS:] = [f"and {len(found) - _SHOWN_PROBLEMS} more"]
    return Check(name=name, status="failed", detail="; ".join(found))


def not_applicable(name: str, why: str) -> Check:
    return Check(name=name, status="not-applicable", detail=why)
