"""GPU detection, against stand-in sysfs trees."""

import pytest

from rocm_images.gpu.model import best_first, gfx_name, product_name
from rocm_images.gpu.sysfs import driver_version, find_gpus
from rocm_images.plan.project_files import load_project
from support import sysfs
from support.sysfs import node_folder, write_sysfs


@pytest.mark.parametrize(
    ("version", "name"),
    [(90010, "gfx90a"), (90402, "gfx942"), (100306, "gfx1036"), (120001, "gfx1201")],
)
def test_target_versions_become_names(version, name):
    assert gfx_name(version) == name


def test_a_radeon_card_is_described(tmp_path):
    (gpu,) = find_gpus(write_sysfs(tmp_path, sysfs.RX_7900_XTX))
    assert (gpu.gfx, gpu.render_node, gpu.card) == (
        "gfx1100",
        "/dev/dri/renderD128",
        "0000:03:00.0",
    )
    assert (product_name(gpu), gpu.memory_bytes) == ("AMD GPU 1002:744c", 24 * 1024**3)
    assert gpu.compute_partition is None


def test_every_partition_has_the_modes_of_its_own_card(tmp_path):
    gpus = find_gpus(write_sysfs(tmp_path, sysfs.MI300X_CPX, sysfs.MI300X))
    modes = [(gpu.compute_partition, gpu.memory_partition) for gpu in gpus]
    assert modes == [("CPX", "NPS4")] * 8 + [("SPX", "NPS1")]
    assert len({gpu.card for gpu in gpus}) == 2
    assert {gpu.product for gpu in gpus} == {"AMD Instinct MI300X"}


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe junk", b"simd_count many\n"])
def test_an_unreadable_node_hides_no_other(tmp_path, content):
    write_sysfs(tmp_path, sysfs.MI210, sysfs.RX_9070_XT)
    properties = node_folder(tmp_path, 1) / "properties"
    properties.unlink()
    if content is not None:
        properties.write_bytes(content)
    assert [gpu.gfx for gpu in find_gpus(tmp_path)] == ["gfx1201"]


def test_a_host_without_the_driver_has_no_gpus(tmp_path):
    assert find_gpus(tmp_path) == []
    assert driver_version(tmp_path) is None


def test_the_packaged_driver_has_a_version(tmp_path):
    assert driver_version(write_sysfs(tmp_path, driver="6.16.6")) == "6.16.6"


def test_discrete_cards_come_first_and_unknown_ones_last(tmp_path, project):
    cards = sysfs.RYZEN_IGPU, sysfs.STRIX_HALO, sysfs.RX_9070_XT, sysfs.RX_7900_XTX
    gpus = find_gpus(write_sysfs(tmp_path / "sys", *cards))
    ordered = best_first(gpus, load_project(project.matrix).matrix)
    assert [gpu.gfx for gpu in ordered] == ["gfx1100", "gfx1201", "gfx1151", "gfx1036"]
