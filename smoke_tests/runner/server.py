"""The vLLM server under test: its start, its log, its stacks and its end."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from runner.events import emit

STACK_SIGNAL = signal.SIGRTMIN + 5

_HOOK = Path(__file__).with_name("hook")


class Server:
    def __init__(self, arguments: list[str], folder: Path) -> None:
        """`folder` is shared with hook/sitecustomize.py, which every process of it loads."""
        self._folder = folder
        script = shutil.which("vllm")
        program = [script] if script else [sys.executable, "-m", "vllm.entrypoints.cli.main"]
        search_path = filter(None, [str(_HOOK), os.environ.get("PYTHONPATH")])
        self._process = subprocess.Popen(
            [*program, "serve", *arguments],
            cwd=folder,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(search_path),
                "PYTHONUNBUFFERED": "1",
                "SMOKE_HOOK_FOLDER": str(folder),
                "SMOKE_STACK_SIGNAL": str(int(STACK_SIGNAL)),
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._forward_log, daemon=True)
        self._reader.start()

    def _forward_log(self) -> None:
        for line in self._process.stdout or ():
            if line.strip():
                emit("log", line=line.rstrip()[:4000])

    def exit_code(self) -> int | None:
        return self._process.poll()

    def stacks(self) -> str:
        """Where each thread of each of its Python processes stands."""
        asked = {}
        for path in sorted(self._folder.glob("*.stack")):
            process = Path("/proc", path.stem)
            with suppress(OSError):
                if os.getsid(int(path.stem)) == self._process.pid:
                    title = (process / "cmdline").read_text(errors="replace").replace("\0", " ")
                    os.kill(int(path.stem), STACK_SIGNAL)
                    asked[path] = title.strip()[:100]
        time.sleep(1 if asked else 0)
        return "\n".join(
            f"Process {path.stem} ({title})\n{dump[:20_000]}"
            for path, title in asked.items()
            if (dump := path.read_text(errors="replace"))
        )

    def stop(self) -> None:
        """Kills it outright: a polite shutdown can hang, and logs errors of its own."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._reader.join(5)
