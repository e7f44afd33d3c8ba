"""What the container really has: devices that it may open, and the gfx that torch reports."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

from runner.events import announce, emit
from runner.forks import MARK, Forks

_SECONDS = 300
_GIB = 2**30
_USUAL_SHARE = 0.8
_SPARE = 0.25 * _GIB
"""A desktop's use of the card moves a little between this look and the server's start."""
_NEVER_FREE = _GIB
"""What the driver and a desktop may keep of a card that nothing else uses."""
_GENEROUS = 4
"""vLLM sizes its batches by the card, so on a large one the same server needs more."""

# In a process of its own, so that the runner never holds GPU memory.
_ASK_TORCH = f"""{MARK}
import json, time, torch
cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
ask = lambda: [torch.cuda.mem_get_info(i) for i in range(len(cards))]
memory = ask()
# The driver takes a moment to clear what the last server had.
for _ in range(40):
    time.sleep(0.25)
    earlier, memory = memory, ask()
    if memory <= earlier:
        break
print(json.dumps([[c.gcnArchName.split(":")[0], c.name, *m] for c, m in zip(cards, memory)]))
"""


class Card(NamedTuple):
    gfx: str
    product: str
    free: int
    total: int


def look(devices: list[str], environment: dict[str, str]) -> list[Card]:
    for device in devices:
        os.close(os.open(device, os.O_RDWR))
    command = [sys.executable, "-c", _ASK_TORCH]
    asked = subprocess.run(
        command, env=environment, cwd="/", capture_output=True, text=True, timeout=_SECONDS
    )
    if asked.returncode:
        raise OSError(f"torch could not list them: {asked.stderr.strip()[-300:]}")
    return [Card(*card) for card in json.loads(asked.stdout.strip().rpartition("\n")[2])]


def share_of(card: Card, gibibytes: float | None, kept_free: float = 0) -> float:
    """The share of the card for a server with that need. It is 0 if the need cannot be met.

    An integrated GPU takes its memory from the host, so no server gets more than it has use for.
    """
    room = card.free - _SPARE - kept_free * _GIB
    if not gibibytes:
        return max(0, min(_USUAL_SHARE, room / card.total))
    need = gibibytes * _GIB
    if need > room:
        return 0
    return min(room, max(need, min(_GENEROUS * need, _USUAL_SHARE * card.total))) / card.total


def exact_share(card: Card, gibibytes: float) -> float:
    return gibibytes * _GIB / card.total


def share_for_a_seat(card: Card, gibibytes: float) -> float:
    """How much of what the card can give goes to a server that has neighbours."""
    return min(1, (gibibytes * _GIB + _SPARE) / max(1, card.free - _NEVER_FREE))


def share_beside_a_guest(card: Card, gibibytes: float | None, kept_free: float) -> float:
    """The share that leaves room for a second such server. It is 0 if the card is too small."""
    return share_of(card._replace(free=card.free // 2 - _NEVER_FREE), gibibytes, kept_free)


def shortage(card: Card, gibibytes: float) -> dict[str, object]:
    """Why a server does not fit. A card that is only in use is not too small for it."""
    advice = "stop other jobs on it, or choose another with --gpus"
    too_large = gibibytes * _GIB + _SPARE > card.total - _NEVER_FREE
    if too_large:
        advice = "use a larger card or partition, or raise an integrated GPU's GTT limit"
    need = f", and the server needs {gibibytes:g}" if gibibytes else ""
    has = f"the GPU has {card.free / _GIB:.1f} of {card.total / _GIB:.1f} GiB free"
    return {"reason": f"{has}{need}: {advice}", "too_large": too_large}


def confirm(
    gfx: str,
    count: int,
    devices: list[str],
    kept_free: float,
    gibibytes: float | None,
    forks: Forks,
) -> Card | None:
    """Returns the card with the least room, or None after saying why the server cannot run."""
    announce("looking at the GPUs", _SECONDS)
    try:
        cards = look(devices, forks.environment())
    except PermissionError as error:
        hint = "a rootless engine cannot hand over the render group, and SELinux may forbid it"
        emit("untestable", reason=f"the container cannot use its GPUs: {error}; {hint}")
        return None
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        emit("untestable", reason=f"the container cannot use its GPUs: {error}")
        return None
    found = [card.gfx for card in cards]
    if found != [gfx] * count:
        seen = ", ".join(found) or "no GPU"
        emit("untestable", reason=f"the container was given {count} {gfx}, and sees {seen}")
        return None
    emit("gpus", product=cards[0].product)
    share, tightest = min((share_of(card, gibibytes, kept_free), card) for card in cards)
    if not share:
        emit("untestable", **shortage(tightest, (gibibytes or 0) + kept_free))
        return None
    return tightest
