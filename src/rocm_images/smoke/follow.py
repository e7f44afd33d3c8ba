"""Follows the runner's events, and holds it to its deadlines from outside."""

import queue
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from rocm_images.common.progress import Progress
from rocm_images.smoke.job import Job
from rocm_images.smoke.observed import Observed, parse_event

GRACE_SECONDS = 120.0
"""How much later than announced the runner may be, on a busy machine."""

RUNNER_COMMAND = (
    "-B",
    "-c",
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)];"
    "from runner.main import main; main(sys.argv[2])",
)
"""Python's arguments, before the folder that holds the runner and the job file."""


def _split_lines(chunks: Iterable[bytes], lines: "queue.SimpleQueue[str | None]") -> None:
    pending = b""
    try:
        for chunk in chunks:
            *whole, pending = (pending + chunk).split(b"\n")
            for line in filter(None, whole):
                lines.put(line.decode(errors="replace"))
    except Exception as error:  # This thread's only way to tell is the log.
        lines.put(f"the test program's output broke off: {error}")
    finally:
        lines.put(None)


def take_line(line: str, job: Job, seen: Observed, progress: Progress) -> dict[str, Any]:
    """Adds one line of the runner's output to what was seen, and tells of it."""
    event = parse_event(line)
    seen.add(event)
    if event["event"] == "busy":
        serving = seen.current >= 0 and seen.current not in seen.endings and not seen.lost
        subject = job.runs[seen.current].name if serving else job.setup.label
        progress.status(f"{subject}: {event['doing']}")
    elif event["event"] == "log":
        progress.log(event["line"])
    elif event["event"] == "answer":
        progress.log(f"answer: {event.get('error') or event.get('text')!r}")
    elif event["event"] == "lost":
        progress.log(f"{event['reason']}\n{event['stacks']}")
    return event


def follow(
    job: Job, output: Iterable[bytes], interrupt: Callable[[], None], end: float, progress: Progress
) -> Observed:
    """`interrupt` asks the runner for stacks and to stop. `end` is the whole run's deadline.

    The caller must end the runner afterwards, whether it finished or not.
    """
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    threading.Thread(target=_split_lines, args=(output, lines), daemon=True).start()
    seen, doing, interrupted = Observed(), "starting", False
    deadline = time.monotonic() + GRACE_SECONDS
    while not seen.done:
        left = min(deadline, end) - time.monotonic()
        if left <= 0 and interrupted:
            break
        if left <= 0 or (seen.fatal and not interrupted):
            if left <= 0:
                late = "the run's time limit passed" if end < deadline else "hang: no sign of life"
                seen.lost = seen.lost or f"{late} while {doing}"
                end = deadline = time.monotonic() + min(GRACE_SECONDS, 10)
            interrupted = True
            interrupt()
            continue
        try:
            line = lines.get(timeout=left)
        except queue.Empty:
            continue
        if line is None:
            break
        event = take_line(line, job, seen, progress)
        if event["event"] == "busy":
            doing = event["doing"]
            deadline = time.monotonic() + event["seconds"] + GRACE_SECONDS
    return seen
