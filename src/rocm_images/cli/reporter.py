"""Progress on standard error, live on a terminal and as plain lines elsewhere, and log files."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import Progress as Display
from rich.progress import SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from rocm_images.common.errors import RocmImagesError
from rocm_images.common.text import printable, without_credentials


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02d}s"


class StageProgress:
    def __init__(self, label: str, log: TextIO, row: tuple[Display, TaskID] | None) -> None:
        self._label, self._log, self._row = label, log, row
        self._last = ""

    def log(self, text: str) -> None:
        self._log.write(printable(without_credentials(text)).rstrip("\n") + "\n")

    def status(self, text: str) -> None:
        shown = printable(without_credentials(" ".join(text.split())))
        if shown == self._last:
            return
        self._last = shown
        self.log(f"== {shown}")
        if self._row:
            self._row[0].update(self._row[1], status=shown)
        else:
            sys.stderr.write(f"{self._label}: {shown}\n")


class Reporter:
    """Use as `with Reporter(state) as reporter, reporter.stage(image, "build") as progress`."""

    def __init__(self, state: Path) -> None:
        self._logs = state / "logs"
        self._display = None
        if sys.stderr.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb":
            self._display = Display(
                SpinnerColumn(),
                TextColumn("{task.description}", style="bold", markup=False),
                TimeElapsedColumn(),
                TextColumn(
                    "{task.fields[status]}",
                    markup=False,
                    table_column=Column(no_wrap=True, ratio=1),
                ),
                console=Console(stderr=True),
                transient=True,
                expand=True,
                redirect_stdout=False,
            )

    def __enter__(self) -> "Reporter":
        if self._display:
            self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.stop()

    def log_path(self, name: str) -> Path:
        safe = "".join(c if c.isalnum() or c in "._-" else "_" for c in name)
        return self._logs / f"{safe[-150:]}.log"

    def note(self, text: str) -> None:
        sys.stderr.write(printable(without_credentials(text)) + "\n")

    def _open_log(self, name: str) -> TextIO:
        self._logs.mkdir(parents=True, exist_ok=True)
        return self.log_path(name).open("a", encoding="utf-8", buffering=1)

    def failure(self, name: str, error: RocmImagesError) -> None:
        lines = [error.detail.rstrip(), f"{name}: error: {error.message}", error.hint]
        text = "\n".join(filter(None, lines))
        had_log = self.log_path(name).exists()
        self.note(f"{text}\nThe log is {self.log_path(name)}" if had_log else text)
        if had_log:
            with self._open_log(name) as log:
                StageProgress(name, log, None).log(text)

    @contextmanager
    def stage(self, name: str, stage: str) -> Iterator[StageProgress]:
        label, started, ending = printable(f"{name} {stage}"), time.monotonic(), "stopped"
        row = (self._display, self._display.add_task(label, status="")) if self._display else None
        with self._open_log(name) as log:
            log.write(f"==== {stage}, {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC\n")
            try:
                yield StageProgress(label, log, row)
                ending = "finished"
            finally:
                if row:
                    row[0].remove_task(row[1])
                self.note(f"{label}: {ending} after {duration(time.monotonic() - started)}")
