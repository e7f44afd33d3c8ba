"""vLLM's own CMake compiles its real HIP sources, in the shipped vllm recipe.

The stack in tests/hip_stack stands in for AMD's: Debian's HIP compiler, and hipified headers
beside a CPU build of torch. A one-file repository stands in for triton_kernels.
"""

import io
import shutil
import tarfile

import pytest
import yaml

from support.components import TRITON, git_source
from support.hip import HIP_STACK
from support.staging import workspace_for

pytestmark = pytest.mark.hip

SUITES = {"6.4": "sid", "7.2": "experimental"}
PACKAGE = "/opt/vllm/lib/python3.12/site-packages/vllm"


def _stack(hip):
    return {
        "recipe": "hip",
        "base": "debian:trixie-slim",
        "python": "3.12",
        "rocm": hip,
        "conda": ["pytorch ==2.13.0 cpu_mkl*"],
        "requirements": None,
        "args": {"HIP_SUITE": SUITES[hip]},
    }


@pytest.fixture
def store(registry, tmp_path):
    return workspace_for(registry, tmp_path).store


@pytest.fixture
def build(cli, project, registry, engine, site_variables, monkeypatch, tmp_path):
    """Narrows the shipped matrix to one image on the test stack, and returns its digest."""
    shutil.copytree(HIP_STACK, project.root / "images" / "stacks" / "hip")
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("ROCM_IMAGES_REGISTRY", registry)
    if jobs := site_variables.get("ROCM_IMAGES_MAX_JOBS"):
        monkeypatch.setenv("ROCM_IMAGES_MAX_JOBS", jobs)

    def run(vllm, hip, gfx, extension):
        matrix, stack = yaml.safe_load(project.matrix.read_text()), f"hip{hip}"
        matrix["vllm"][vllm]["triton_kernels"] = git_source(tmp_path / "triton", TRITON, "v1")
        matrix["stacks"] = {stack: _stack(hip)}
        matrix["images"] = [
            {"vllm": vllm, "stack": stack, "targets": [gfx], "extensions": [extension]}
        ]
        # Loading read the PCI ids as numbers, which would be written back as other text.
        matrix["targets"] = {n: t | {"pci_ids": []} for n, t in matrix["targets"].items()}
        project.matrix.write_text(yaml.safe_dump(matrix))
        built = cli("build", "--json")
        assert built.code == 0, built.err
        return built.json["images"][0]["digest"]

    yield run
    for image in engine.client.api.images():
        for name in {*(image["RepoTags"] or ()), *(image["RepoDigests"] or ())}:
            if name.startswith(registry) and engine.find(name):
                engine.client.api.remove_image(name)


def _copy_out(engine, reference, path, folder):
    with engine.container(engine.find(reference), ["true"]) as container:
        chunks, status = container.get_archive(path)
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            archive.extractall(folder, filter="data")
    return folder / status["name"]


@pytest.mark.parametrize(
    ("hip", "gfx", "other_gfx"), [("6.4", "gfx1100", "gfx942"), ("7.2", "gfx942", "gfx1100")]
)
def test_real_kernels_are_compiled_and_the_gate_refuses_the_image(
    cli, build, engine, store, tmp_path, hip, gfx, other_gfx
):
    digest = build("0.23.0", hip, gfx, "_moe_C")

    released = cli("release", "--only", f"*-{gfx}", "--allow-untested", "--json")
    assert released.code == 1, released.err
    (result,) = released.json["images"]
    assert (result["status"], result["ran"]) == ("failed", ["inspect"])
    assert cli("publish", "--allow-untested").code == 1
    assert store.release_tags() == []

    inspection = store.load_record(digest, "inspect")
    statuses = {check.name: check.status for check in inspection.checks}
    assert inspection.gfx == (gfx,)
    assert [statuses[name] for name in ("device-code", "patches")] == ["passed"] * 2
    assert [statuses[name] for name in ("rocm-torch", "extensions")] == ["failed"] * 2

    reference = store.staged_reference(digest)
    library = _copy_out(engine, reference, f"{PACKAGE}/_moe_C.abi3.so", tmp_path)
    found = cli("inspect", library, "--gfx", gfx, "--json")
    assert (found.code, found.json["gfx"]) == (0, [gfx])
    assert cli("inspect", library, "--gfx", other_gfx).code == 1
    assert f"libamdhip64.so.{hip[0]}".encode() in library.read_bytes()


@pytest.mark.parametrize("vllm", ["0.30.0", "0.35.0"])
def test_later_releases_configure_for_rocm_offline_and_package(build, engine, store, vllm):
    """cumem_allocator is one host-only file, but CMake configures every extension before it."""
    reference = store.staged_reference(build(vllm, "7.2", "gfx942", "cumem_allocator"))
    engine.client.images.pull(reference)

    files = "cumem_allocator.abi3.so third_party/triton_kernels/__init__.py"
    script = f"cd {PACKAGE} && ls {files} && cat _version.py"
    shown = engine.run(engine.find(reference), ["sh", "-c", script], timeout=300)

    assert shown.exit_code == 0, shown.stderr
    assert f"'{vllm}+rocm7.2'" in shown.stdout
