"""`doctor` for someone who only runs images, on stand-ins for /sys, /dev and the engine's facts."""

import sys
from dataclasses import replace

import pytest

from rocm_images.common.errors import UnavailableError
from rocm_images.doctor.driver import check_driver
from rocm_images.doctor.engine import check_engine
from rocm_images.engine.docker_engine import EngineFacts
from support import sysfs

GIB = 1024**3
DOCKER = EngineFacts("24.0.7", 8, 64 * GIB, has_containerd_store=False)


@pytest.fixture
def host(cli, tmp_path, monkeypatch):
    """Runs doctor away from any project. `files` are written below the stand-in for /sys."""
    monkeypatch.chdir(tmp_path)

    def examine(*cards, files=(), driver=None, arguments=()):
        root = sysfs.write_sysfs(tmp_path / "sys", *cards, driver=driver)
        for name, text in dict(files).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")
        checks = cli("doctor", *arguments, "--sysfs", root, "--json").json["checks"]
        return {check["name"]: check for check in checks}

    return examine


def link(node, kind, to, flags):
    name = f"class/kfd/kfd/topology/nodes/{node}/{kind}_links/0/properties"
    return {name: f"type 2\nnode_to {to}\nflags {flags}"}


def test_a_missing_builder_fails_only_a_project(host, monkeypatch, project):
    monkeypatch.setenv("PATH", "")
    assert [host()[name]["status"] for name in ("git", "builder")] == ["warning", "warning"]
    assert host(arguments=["--matrix", project.matrix])["builder"]["status"] == "failed"


def test_a_missing_build_extra_matters_only_to_a_project(host, monkeypatch, project):
    monkeypatch.setitem(sys.modules, "rattler", None)
    assert host()["python"]["status"] == "ok"
    found = host(arguments=["--matrix", project.matrix])["python"]
    assert (found["status"], "[build]" in found["detail"]) == ("warning", True)


def test_device_nodes(host, tmp_path):
    assert host(sysfs.RX_7900_XTX)["devices"]["status"] == "failed"
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "dri/renderD128"):
        (tmp_path / "dev" / name).touch()
    assert host()["devices"]["status"] == "ok"


def test_a_card_without_its_driver(host):
    card = {"bus/pci/devices/a/vendor": "0x1002", "bus/pci/devices/a/class": "0x030000"}
    assert "modprobe amdgpu" in host(files=card)["gpu"]["hint"]


def test_many_cards_are_named_once(host):
    assert host(*[sysfs.MI300X] * 8)["gpu"]["detail"] == "8 x gfx942 (AMD Instinct MI300X)"


@pytest.mark.parametrize(
    ("gtt", "more", "hint"),
    [
        (64, {}, "options ttm pages_limit=26738688"),
        (110, {}, ""),
        (110, {"module/amdttm/parameters/pages_limit": 16 * 1024**2}, "options amdttm"),
    ],
)
def test_an_integrated_gpus_limit(host, gtt, more, hint):
    files = {
        "class/kfd/kfd/topology/nodes/0/mem_banks/0/properties": f"size_in_bytes {128 * GIB}",
        "bus/pci/devices/0000:03:00.0/mem_info_gtt_total": gtt * GIB,
    }
    found = host(sysfs.STRIX_HALO, files=files | more)["gtt"]
    assert (found["status"], hint in found["hint"]) == ("warning" if hint else "ok", True)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (link(1, "p2p", 2, 3) | link(2, "p2p", 1, 3), "have PCIe atomics and peer access"),
        (link(1, "p2p", 2, 3), "cannot all reach"),
        (link(2, "io", 0, 13), "0000:04:00.0 has no PCIe atomics"),
    ],
)
def test_links_between_cards(host, files, said):
    assert said in host(sysfs.RX_7900_XTX, sysfs.RX_7900_XTX, files=files)["links"]["detail"]


def test_selinux(host):
    files = {"fs/selinux/enforce": 1, "fs/selinux/booleans/container_use_devices": "0 0"}
    assert "setsebool" in host(sysfs.MI210, files=files)["selinux"]["hint"]


def test_the_driver_is_held_against_the_image_that_pick_takes(host):
    found = host(sysfs.MI300X, driver="6.12.12")["driver"]
    assert (found["status"], "ROCm 10.1.0" in found["detail"]) == ("warning", True)


@pytest.mark.parametrize(
    ("kernel", "driver", "gfx", "rocm", "status"),
    [
        ("6.8.0-60-generic", "6.12.12", "gfx942", "7.2.4", "ok"),
        ("6.8.0-60-generic", "6.12.12", "gfx942", "7.14.1", "warning"),
        ("6.8.0-60-generic", "7.1.9.31600000", "gfx942", "10.1.0", "ok"),
        ("6.8.0-60-generic", "7.1.9.31600000", "gfx942", "6.4.1", "warning"),
        ("6.17.0-14-generic", None, "gfx1151", "7.14.1", "warning"),
        ("6.17.0-19-generic", None, "gfx1151", "7.14.1", "ok"),
        ("6.14.0-1018-oem", None, "gfx1151", "7.14.1", "ok"),
        ("6.18.3-200.fc43.x86_64", None, "gfx1151", "7.14.1", "warning"),
        ("6.18.4-200.fc43.x86_64", None, "gfx1151", "7.1.1", "warning"),
    ],
)
def test_kernels_and_drivers(kernel, driver, gfx, rocm, status):
    assert check_driver(kernel, driver, [gfx], rocm).status == status


def test_running_asks_less_of_the_engine_than_building():
    assert check_engine(DOCKER, builds=False).status == "ok"
    for facts, builds in ((DOCKER, True), (replace(DOCKER, version="20.10.24"), False)):
        with pytest.raises(UnavailableError, match="too old"):
            check_engine(facts, builds=builds)


def test_rootless_podman_needs_crun():
    podman = replace(DOCKER, program="podman", version="4.3.1", is_rootless=True, runtime="runc")
    assert "install crun" in check_engine(podman, builds=False).hint
