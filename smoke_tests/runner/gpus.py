"""What the container really has: devices that it may open, and the gfx that torch reports."""

import json
import os
import subprocess
import sys

from runner.events import announce, emit

_SECONDS = 300

# In a process of its own, so that the runner never holds GPU memory.
_ASK_TORCH = """
import json, torch
cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
print(json.dumps([[card.gcnArchName.split(":")[0], card.name] for card in cards]))
"""


def _look(devices: list[str]) -> list[list[str]]:
    for device in devices:
        os.close(os.open(device, os.O_RDWR))
    asked = subprocess.run(
        [sys.executable, "-c", _ASK_TORCH], capture_output=True, text=True, timeout=_SECONDS
    )
    if asked.returncode:
        raise OSError(f"torch could not list them: {asked.stderr.strip()[-300:]}")
    return list(json.loads(asked.stdout.strip().rpartition("\n")[2]))


def confirm(gfx: str, count: int, devices: list[str]) -> bool:
    announce("looking at the GPUs", _SECONDS)
    try:
        cards = _look(devices)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        emit("untestable", reason=f"the container cannot use its GPUs: {error}")
        return False
    found = [card[0] for card in cards]
    if found != [gfx] * count:
        seen = ", ".join(found) or "no GPU"
        emit("untestable", reason=f"the container was given {count} {gfx}, and sees {seen}")
        return False
    emit("gpus", product=cards[0][1])
    return True
