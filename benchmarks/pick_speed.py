"""Times `rocm-images pick`, start-up included, against a real registry with many tags.

The images and their records are the tests' stand-ins. Two builds are published in full, and the
later is withdrawn. The other tags are older builds and newer untested ones for the same GPU.
"""

import argparse
import importlib
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
services, showcase, staging = (
    importlib.import_module(f"support.{name}") for name in ("services", "showcase", "staging")
)


def fill(registry: str, folder: Path, count: int) -> str:
    """Returns the tag that `pick` should find."""
    workspace = staging.workspace_for(registry, folder)
    best = staging.candidate("0.30.0", "10.0.0")
    staging.release(workspace, best)
    withdrawn = staging.release(workspace, staging.candidate("0.30.0", "10.0.0", revision=1))
    showcase.withdraw(workspace, withdrawn)
    repository = workspace.store.client.repository(registry)
    filler = repository.required_manifest(staging.push_image(repository, "filler", {}))
    for number in range(count):
        names = (
            f"{best.id}-{number:08x}",
            f"v0.23.{number}-rocm7.14.1-gfx1100-{number:08x}",
            f"v0.35.{number}-rocm10.1.0-gfx1100-{number:08x}-untested",
        )
        repository.put_manifest(filler, names[number % len(names)])
    return str(best.tag)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tags", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, services.real_registry(Path(name)) as host:
        registry = f"{host}/vllm"
        expected = fill(registry, Path(name), args.tags)
        command = [sys.executable, "-m", "rocm_images", "pick", "--gpu", "7900 XTX", "--json"]
        seconds, cpu_before = [], cpu_seconds()
        for _ in range(args.runs):
            started = time.perf_counter()
            output = subprocess.check_output([*command, "--registry", registry])
            seconds.append(time.perf_counter() - started)
            if (tag := json.loads(output)["tag"]) != expected:
                sys.exit(f"pick chose {tag}, not {expected}")
        cpu = (cpu_seconds() - cpu_before) / args.runs
    print(
        f"{args.tags} tags, {args.runs} runs: median {statistics.median(seconds):.2f} s, "
        f"slowest {max(seconds):.2f} s, {cpu:.2f} s of CPU each"
    )


if __name__ == "__main__":
    main()
