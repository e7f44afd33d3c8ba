"""Tells the hooks of a set which faults are on. It is installed as vllm.fault_switch."""

import os
import sys
from pathlib import Path

_SWITCHES = Path("/tmp/injected-fault")

_reached: set[str] = set()


def on(name: str) -> bool:
    if name not in _reached:
        _reached.add(name)
        print(f"reached the fault {name}", file=sys.stderr, flush=True)
    if name == os.environ.get("VLLM_INJECTED_FAULT"):
        return True
    return _SWITCHES.exists() and name in _SWITCHES.read_text().splitlines()
