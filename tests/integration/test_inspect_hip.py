"""`inspect FILE` on what a real HIP compiler makes."""

import pytest

from support.hip import COMPRESSED, HipObject, compile_libraries

SHIPPED = "gfx90a gfx942 gfx950 gfx1100 gfx1101 gfx1150 gfx1151 gfx1200 gfx1201"
RDNA3 = "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153"
PLAIN, PACKED = HipObject("gfx1100"), HipObject("gfx942", COMPRESSED)

CASES = {
    "plain": ([HipObject(SHIPPED)], SHIPPED, ["plain"]),
    "compressed": ([PACKED], "gfx942", ["compressed"]),
    "mixed": (
        [PACKED, PLAIN, HipObject("gfx1201", COMPRESSED)],
        "gfx942 gfx1100 gfx1201",
        ["compressed", "plain"],
    ),
    "features": ([HipObject("gfx90a:sramecc+:xnack- gfx90a:sramecc+:xnack+")], "gfx90a", ["plain"]),
    "generic": (
        [HipObject("gfx11-generic gfx9-4-generic", COMPRESSED)],
        f"gfx942 gfx950 {RDNA3}",
        ["compressed"],
    ),
}


@pytest.fixture(scope="module")
def libraries(engine, build_variables, tmp_path_factory):
    wanted = {name: objects for name, (objects, _, _) in CASES.items()}
    return compile_libraries(engine, build_variables, tmp_path_factory.mktemp("hip"), wanted)


@pytest.mark.parametrize("name", CASES)
def test_real_libraries(cli, libraries, name):
    _, gfx, formats = CASES[name]
    ran = cli("inspect", libraries[name], "--json", "--gfx", gfx)
    assert (ran.code, ran.json["gfx"]) == (0, gfx.split()), ran.err
    assert ran.json["files"][0]["formats"] == formats
    assert cli("inspect", libraries[name], "--gfx", "gfx1030").code == 1


def test_a_real_library_that_was_cut_or_relabelled(cli, libraries, tmp_path):
    content, changed = libraries["mixed"].read_bytes(), tmp_path / "changed.so"
    changed.write_bytes(content[: len(content) // 2])
    assert "changed.so is damaged" in cli("inspect", changed).err
    changed.write_bytes(content.replace(b"--gfx1100", b"--gfx1151"))
    assert "for gfx1151 holds code for gfx1100" in cli("inspect", changed, "--gfx=gfx1151").err
