"""Imports modules with every symbol bound at once: try_imports.py MODULE...

vLLM, and with it torch, is imported once. Each module is then tried in a fork of that process,
since it may crash, and variants of one extension register the same operators.
"""

import importlib
import json
import os
import signal
import sys
from pathlib import Path

MARK = "imported: "
BLAS_MARK = "mapped: "


def _tell(mark: str, value: object) -> None:
    print(f"\n{mark}{json.dumps(value)}", flush=True)


def _attempt(module: str) -> str:
    """Empty if it imports."""
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"[:1000]
    return ""


def _attempt_in_fork(module: str) -> None:
    if not (child := os.fork()):
        sys.setdlopenflags(sys.getdlopenflags() & ~os.RTLD_LAZY | os.RTLD_NOW)
        _tell(MARK, [module, _attempt(module)])
        os._exit(0)
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        ending = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        _tell(MARK, [module, f"the interpreter died ({ending})"])


def main(modules: list[str]) -> None:
    # vLLM sets variables that torch reads on import, so it goes first.
    for module in ("vllm", "torch"):
        _tell(MARK, [module, _attempt(module)])
    mapped = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    _tell(BLAS_MARK, sorted(path for path in mapped if "blas" in Path(path).name))
    for module in modules:
        _attempt_in_fork(module)


if __name__ == "__main__":
    main(sys.argv[1:])
    os._exit(0)
