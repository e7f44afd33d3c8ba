"""Watching patched lines in real Python processes."""

import ast
import os
import signal
import subprocess
import sys

import pytest

from runner.lines import LineWatch
from support.projects import CHECKOUT

RUNNER = CHECKOUT / "smoke_tests" / "runner"
MODULE = """\
LIMIT = 3
def jit(function):
    return function
def used(
    size=LIMIT,
):
    # a comment
    if size > 5:
        return "large"
    return "small"
@jit
def kernel():
    return 1
"""


@pytest.fixture
def watch(tmp_path):
    (tmp_path / "patched.py").write_text(MODULE)
    return LineWatch(tmp_path, str(tmp_path), {"patched.py": list(range(1, 14))}, [])


def run(folder, code):
    variables = {
        "PYTHONPATH": f"{RUNNER / 'hook'}:{folder}",
        "SMOKE_HOOK_FOLDER": str(folder),
        "SMOKE_STACK_SIGNAL": str(int(signal.SIGUSR2)),
    }
    command = [sys.executable, "-B", "-c", f"import os, threading, patched\n{code}"]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_only_code_in_function_bodies_is_measurable(watch):
    assert watch.measurable == {"patched.py": [3, 8, 9, 10]}


def test_importing_exercises_nothing(watch, tmp_path):
    run(tmp_path, "")
    assert watch.take()["lines"] == {}


def test_lines_are_seen_in_threads_and_in_a_child_that_is_killed(watch, tmp_path):
    run(tmp_path, "threading.Thread(target=patched.used).start()")
    assert watch.take()["lines"] == {"patched.py": [8, 10]}
    run(tmp_path, "if not os.fork(): patched.used(9); os.kill(os.getpid(), 9)\nos.wait()")
    assert watch.take()["lines"] == {"patched.py": [8, 9]}


def test_a_named_function_is_seen_to_run(tmp_path):
    (tmp_path / "patched.py").write_text(
        'def a():\n    """Doc."""\n    return 1\ndef b(): return 2'
    )
    names = ["patched.py:a", "patched.py:b", "patched.py:gone", "absent.py:a"]
    watch = LineWatch(tmp_path, str(tmp_path), {}, names)
    run(tmp_path, "patched.a()")
    assert watch.take()["functions"] == ["patched.py:a"]
    assert watch.take()["functions"] == []


def test_the_images_own_sitecustomize_still_runs(watch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('own')")
    assert run(tmp_path, "") == "own\n"


def test_the_runner_needs_only_python_3_10_and_its_library():
    allowed = {*sys.stdlib_module_names, "runner", "safetensors", "torch", "transformers"}
    allowed |= {"numpy", "tokenizers", "PIL"}  # vLLM needs all three.
    allowed |= {path.stem for path in RUNNER.glob("hook/*.py")}
    for path in RUNNER.rglob("*.py"):
        # Only a miniature that transformers lacks is seeded and scored by vLLM itself.
        engine = {"vllm"} if path.stem in ("plainest", "smoke_seeded") else set()
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", None) or node.names[0].name
                assert name.partition(".")[0] in allowed | engine, path
