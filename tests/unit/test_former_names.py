"""Every public name of the first release still imports. Its list is never edited."""

import importlib
import subprocess
import sys

from rocm_images.former_names import MOVED
from support.projects import STORED_FORMATS

RELEASED = [line.split() for line in (STORED_FORMATS / "names-1.txt").read_text().splitlines()]


def test_each_module_has_all_its_names():
    missing = [
        f"{module}.{name}"
        for module, *names in RELEASED
        for name in ["__name__", *names]
        if not hasattr(importlib.import_module(module), name)
    ]
    assert missing == []


def test_a_moved_module_is_the_same_object_under_both_names():
    for former, present in MOVED.items():
        module = importlib.import_module(f"rocm_images.{former}")
        assert module is importlib.import_module(f"rocm_images.{present}")
        assert module.__spec__.name == f"rocm_images.{present}"


def test_each_form_of_import_works_in_a_new_process():
    script = """
import rocm_images.core.smoke.triage
from rocm_images.core import gate
from rocm_images.stages.smoke import load_scenarios, triage
print(rocm_images.core.smoke.triage.__name__, triage.__name__, gate.judge.__module__)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    modules = ["smoke.switches", "smoke.triage", "evidence.gate"]
    assert printed == [f"rocm_images.{name}" for name in modules]
