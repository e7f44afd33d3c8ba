"""Imports every model module in vLLM's registry: import_models.py [GFX].

One fork takes the modules in turn, since they share most of what they load. If a module kills it,
another fork goes on from the next.
"""

import importlib
import json
import os
import signal
import sys
from collections import defaultdict
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MARK = "models: "

_SECONDS_A_MODULE = 300


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


class _NoGpuError(Exception):
    pass


class _OneGpu(ModuleType):
    """Takes amdsmi's place, and tells only which GPU there is."""

    AmdSmiException = _NoGpuError

    def __init__(self, gfx: str) -> None:
        super().__init__("amdsmi")
        self.__spec__ = ModuleSpec("amdsmi", None)
        facts = {"target_graphics_version": gfx, "device_id": "0x0000", "market_name": gfx}
        self.amdsmi_init = self.amdsmi_shut_down = lambda *_: None
        self.amdsmi_get_processor_handles = lambda: [gfx]
        self.amdsmi_get_gpu_asic_info = lambda _: facts

    def __getattr__(self, name: str) -> Any:
        if not name.lower().startswith("amdsmi"):
            raise AttributeError(name)

        def refuse(*_: object) -> None:
            raise _NoGpuError(f"{name} needs a GPU")

        return refuse


def answer_as(gfx: str) -> None:
    """vLLM chooses its platform, and some models their code, by the GPU that amdsmi names."""
    sys.modules["amdsmi"] = _OneGpu(gfx)
    # AITER cannot be imported without a GPU, and vLLM copes only with its absence.
    sys.modules["aiter"] = None  # type: ignore[assignment]
    # Without a visible device, vLLM keeps the real Triton although it has no driver.
    os.environ["HIP_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _classes_by_module() -> dict[str, set[str]]:
    registry = importlib.import_module("vllm.model_executor.models.registry")
    classes = defaultdict(set)
    for model in registry.ModelRegistry.models.values():
        # A plugin may have registered a class that is loaded already.
        if hasattr(model, "module_name"):
            classes[model.module_name].add(model.class_name)
    return dict(sorted(classes.items()))


def _attempt(module: str, classes: set[str]) -> str:
    """Empty if it imports and has its classes."""
    signal.alarm(_SECONDS_A_MODULE)
    try:
        for name in sorted(classes):
            getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:
        return _describe(error)
    return ""


def _attempt_in_fork(pending: dict[str, set[str]]) -> dict[str, str]:
    """The error of each module that the fork reached, the one that killed it included."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        for module, classes in pending.items():
            os.write(writing, json.dumps(_attempt(module, classes)).encode() + b"\n")
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answers:
        errors = [json.loads(line) for line in answers]
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGALRM:
        errors.append(f"it did not import within {_SECONDS_A_MODULE} s")
    elif code < 0:
        errors.append(f"the interpreter died ({signal.strsignal(-code)})")
    else:
        errors.append(f"the interpreter died (exit code {code})")
    # If the fork finished, no module is left for that last entry.
    return dict(zip(pending, errors, strict=False))


def import_models() -> dict[str, Any]:
    try:
        pending = _classes_by_module()
    except (Exception, SystemExit) as error:
        return {"registry_error": _describe(error)}
    errors: dict[str, str] = {}
    while pending:
        errors |= _attempt_in_fork(pending)
        pending = {module: classes for module, classes in pending.items() if module not in errors}
    return {"errors": errors}


if __name__ == "__main__":
    if sys.argv[1:]:
        answer_as(sys.argv[1])
    print(f"\n{MARK}{json.dumps(import_models())}", flush=True)
    os._exit(0)
