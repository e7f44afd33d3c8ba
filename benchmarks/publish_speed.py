"""Times the publish stage for every image of the shipped matrix, against a real loopback registry.

The images and their records are the tests' stand-ins, with 600 packages in each inspection. A
layer's size does not matter, since layers are mounted.
"""

import importlib
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rocm_images.core.image import Candidate
from rocm_images.core.plan import make_plan
from rocm_images.core.progress import Silent
from rocm_images.core.records import Package
from rocm_images.stages.publish import publish

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
proxies, services, staging = (
    importlib.import_module(f"support.{name}") for name in ("registry_proxy", "services", "staging")
)

RUNS = 5
PACKAGES = [Package(ecosystem="pypi", name=f"package-{n}", version="1.2.3") for n in range(600)]


def records(image: Candidate, digest: str) -> list[Any]:
    build, _, *smoke = staging.passing_records(image, digest)
    return [build, staging.inspect_record(image, digest, packages=PACKAGES), *smoke]


def publish_all(
    registry: str, folder: Path, images: Sequence[Candidate], digests: Mapping[str, str]
) -> tuple[float, int]:
    """The seconds taken, and how many images changed."""
    started, workspace = time.perf_counter(), staging.workspace_for(registry, folder)
    results = [publish(workspace, image, digests[image.id], Silent()) for image in images]
    return time.perf_counter() - started, sum(result.changed for result in results)


def main() -> None:
    images = make_plan(staging.shipped_project()).images
    with tempfile.TemporaryDirectory() as name, services.real_registry(Path(name)) as host:
        registry, folder = f"{host}/vllm", Path(name)
        workspace = staging.workspace_for(registry, folder)
        digests = {image.id: staging.stage(workspace, image, records=records) for image in images}
        seconds, changed = publish_all(registry, folder, images, digests)
        print(f"publishing {changed} images: {seconds:.2f} s")
        cpu = time.process_time()
        again = [publish_all(registry, folder, images, digests) for _ in range(RUNS)]
        cpu = (time.process_time() - cpu) / RUNS
        with proxies.proxy_to(registry) as proxy:
            publish_all(proxy.instead_of(registry), folder, images, digests)
    print(
        f"confirming them, {RUNS} runs: median {statistics.median(s for s, _ in again):.2f} s, "
        f"slowest {max(again)[0]:.2f} s, {cpu:.2f} s of CPU each, {len(proxy.calls)} requests, "
        f"{sum(call.writes for call in proxy.calls)} writes"
    )


if __name__ == "__main__":
    main()
