"""vLLM's own CMake compiles its real HIP sources, and the extensions load.

support/hip_project.py names the stand-ins. A stub supplies torch's GPU symbols, so no kernel runs.
"""

import json
import re
import subprocess
import sys

import pytest

from rocm_images.patchfile.changes import changes_of
from rocm_images.plan.project_files import load_project
from rocm_images.registry.client import Client
from support import schema_masks
from support.hip_project import SITE_PACKAGES
from support.projects import CHECKOUT
from support.small_images import with_status

pytestmark = pytest.mark.hip

# Some operators that every release registers, by namespace.
OPERATORS = {
    "_C": {"rms_norm", "silu_and_mul", "rotary_embedding"},
    "_C_cache_ops": {"reshape_and_cache_flash"},
    "_moe_C": {"topk_softmax", "moe_align_block_size"},
    "_rocm_C": {"paged_attention", "wvSplitK"},
}
_IMPORT_ALL = """
import importlib, json, pathlib, torch, vllm
names = sorted(path.name.split(".")[0] for path in pathlib.Path(vllm.__path__[0]).glob("*.so"))
for name in names:
    importlib.import_module(f"vllm.{name}")
print(json.dumps([names, torch._C._dispatch_get_all_op_names()]))
"""


def assert_operators_register(engine, built):
    """Returns the extensions' names."""
    done = engine.run(built.image, ["python", "-c", _IMPORT_ALL], timeout=600)
    assert done.exit_code == 0, done.stderr
    extensions, registered = json.loads(done.stdout.splitlines()[-1])
    own = [name for name in registered if re.match(r"_(C|moe_C|rocm_C)\w*::", name)]
    print(f"{', '.join(extensions)} register {len(own)} operators")
    assert {f"{space}::{n}" for space, names in OPERATORS.items() for n in names} <= set(own)
    return extensions


def inspected(cli, built):
    ran = cli("inspect", built.image.reference, "--json", "--matrix", built.project.matrix)
    passed = with_status(ran, "passed")
    wanted = {"extensions", "patches", "package-files", "architectures", "triton"}
    assert wanted <= set(passed), with_status(ran, "failed")
    return ran


def test_a_whole_target_compiles_and_loads_and_the_gate_refuses_it(cli, build, engine):
    built = build("0.35.0", "gfx1100")
    assert_operators_register(engine, built)

    ran = inspected(cli, built)
    code = {file["path"].removeprefix(f"{SITE_PACKAGES}/vllm/"): file for file in ran.json["files"]}
    names = ("_C", "_C_stable_libtorch", "_moe_C_stable_libtorch", "_rocm_C")
    assert {name: file["targets"] for name, file in code.items()} == {
        f"{name}.abi3.so": ["gfx1100"] for name in names
    }
    assert "device-code" in with_status(ran, "passed")

    # The stub serves only beside a torch without HIP, and that can never be released.
    released = cli("release", "--only", "*", "--allow-untested", "--json", *built.flags)
    (result,) = released.json["images"]
    assert (released.code, result["status"], result["ran"]) == (1, "failed", ["inspect"])
    assert "torch is not a ROCm build" in released.err
    assert cli("publish", "--allow-untested", *built.flags).code == 1
    assert Client().repository(built.registry).tags() == []


@pytest.mark.parametrize("vllm", ["0.23.0", "0.30.0"])
def test_the_host_side_of_every_extension_compiles_and_loads(cli, build, engine, vllm):
    built = build(vllm, "gfx1100", host_only=True)
    assert {"_C", "_C_stable_libtorch", "_rocm_C"} <= set(assert_operators_register(engine, built))
    assert "has none at all" in with_status(inspected(cli, built), "failed")["device-code"]


@pytest.mark.parametrize("vllm", ["0.23.0", "0.30.0"])
def test_the_backport_keeps_each_requests_schema_mask(build, engine, source_of, vllm):
    image = build(vllm, "gfx1100", host_only=True).image
    schema_masks.assert_cured(engine, image, source_of(vllm), SITE_PACKAGES)


@pytest.mark.parametrize(
    ("hip", "gfx", "other_gfx"), [("6.4", "gfx1100", "gfx942"), ("7.2", "gfx942", "gfx1100")]
)
def test_one_extension_compiles_for_other_compilers_and_targets(cli, build, hip, gfx, other_gfx):
    built = build("0.23.0", gfx, hip=hip, extensions=("_moe_C",), requirements=None)
    ran = cli("inspect", built.image.reference, "--json", "--matrix", built.project.matrix)
    assert (ran.json["gfx"], "device-code" in with_status(ran, "passed")) == ([gfx], True)
    assert "vLLM needs _C" in with_status(ran, "failed")["extensions"]
    other = cli("inspect", built.image.reference, "--json", "--gfx", other_gfx)
    assert (
        f"_moe_C has no device code for {other_gfx}" in with_status(other, "failed")["device-code"]
    )


@pytest.fixture(scope="module")
def clang_23(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clang")
    (folder / "specs").write_text("clang 23.*")
    installer = CHECKOUT / "images/stacks/cpu/install_conda.py"
    subprocess.run([sys.executable, installer, folder / "env", folder / "specs"], check=True)
    return [folder / "env/bin/clang", "--no-default-config"]


def assembly_errors(clang, header, gfx):
    """Compiles the header's scalar half-precision functions, and assembles the result."""
    starts = r"float half_to_float|uint16_t (?:float_to_half|add|mul)"
    functions = re.findall(rf"^inline __device__ ((?:{starts})\(.*?^}})", header, re.M | re.S)
    assert len(functions) == 4
    source = "typedef unsigned short uint16_t; typedef unsigned uint32_t;\n"
    source += "\n".join(f"__attribute__((device, used)) {function}" for function in functions)
    flags = ["-xhip", "-O2", "-DUSE_ROCM", "-nogpuinc", "-nogpulib", "--cuda-device-only"]
    command = [*clang, *flags, f"--offload-arch={gfx}", "-S", "-", "-o-"]
    assembly = subprocess.check_output(command, input=source, text=True)
    command = [*clang, "--target=amdgcn-amd-amdhsa", f"-mcpu={gfx}", "-xassembler", "-c", "-"]
    done = subprocess.run([*command, "-o/dev/null"], input=assembly, capture_output=True, text=True)
    return re.findall(r"error: (.*)\n\s*(\w+)", done.stderr)


@pytest.mark.parametrize("vllm", ["0.23.0", "0.30.0", "0.35.0"])
def test_llvm_23_needs_the_true16_set_on_radeon(clang_23, source_of, vllm):
    tree = source_of(vllm)
    patches = [p for p in load_project(CHECKOUT).patch_sets["true16"] if p.vllm.contains(vllm)]
    ((path, patched),) = changes_of(tree, patches).files.items()
    refused = [("operands are not valid for this GPU or mode", "v_cvt_f16_f32")]
    for gfx in ("gfx942", "gfx1100", "gfx1151", "gfx1201"):
        expected = [] if gfx == "gfx942" else refused
        assert assembly_errors(clang_23, (tree / path).read_text(), gfx) == expected
        assert assembly_errors(clang_23, patched.content.decode(), gfx) == []
