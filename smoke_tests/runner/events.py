"""The runner's output: one JSON object a line."""

import json
import sys
import threading

MARK = "rocm-images-event "

_lock = threading.Lock()


def emit(event: str, **fields: object) -> None:
    line = json.dumps({"event": event, **fields})
    with _lock:
        sys.stdout.write(f"\n{MARK}{line}\n")
        sys.stdout.flush()


def announce(doing: str, seconds: float) -> None:
    """Tells the host how long the next step may take, so that it can enforce that from outside."""
    emit("busy", doing=doing, seconds=seconds)
