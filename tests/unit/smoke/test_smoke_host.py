"""GPUs, their locks and test models, on a stand-in /sys and in scratch folders."""

import time
from dataclasses import replace

import pytest

from rocm_images.common.errors import InputError
from rocm_images.common.progress import Silent
from rocm_images.common.settings import Settings
from rocm_images.gpu import access
from rocm_images.gpu.sysfs import find_gpus
from rocm_images.plan.project_files import load_project
from rocm_images.smoke import follow
from rocm_images.smoke.host import why_too_small, why_untestable
from rocm_images.smoke.job import Job, ServerSetup
from rocm_images.smoke.model_cache import fetch_model, model_files
from rocm_images.smoke.starting import Runner
from rocm_images.store.workspace import Workspace
from support.projects import CHECKOUT
from support.sysfs import MI300X_CPX, RX_7900_XTX, RYZEN_IGPU, STRIX_HALO, write_sysfs


class WouldWaitError(Exception):
    pass


class Impatient(Silent):
    def status(self, text):
        raise WouldWaitError(text)


@pytest.fixture
def settings(tmp_path):
    sysfs = write_sysfs(tmp_path / "sys", RYZEN_IGPU, RX_7900_XTX)
    return Settings(cache=tmp_path / "cache", state=tmp_path / "state", sysfs=sysfs)


def test_why_a_target_cannot_be_tested(settings, monkeypatch, tmp_path):
    workspace = Workspace(load_project(CHECKOUT), settings)
    assert why_untestable(workspace, "cpu") is None
    assert "no gfx942 GPU, only gfx1100, gfx1036" in why_untestable(workspace, "gfx942")
    monkeypatch.setattr(access, "KFD", str(tmp_path / "kfd"))
    assert "kfd is missing" in why_untestable(workspace, "gfx1100")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0")
    assert "HSA_OVERRIDE_GFX_VERSION is set" in why_untestable(workspace, "gfx1100")


def test_an_integrated_gpu_is_as_large_as_its_gtt(settings, tmp_path):
    sysfs = write_sysfs(tmp_path / "laptop", replace(STRIX_HALO, gib=1))
    workspace, gpus = (
        Workspace(load_project(CHECKOUT), replace(settings, sysfs=sysfs)),
        find_gpus(sysfs),
    )
    assert why_too_small(workspace, gpus, 36) is None
    (sysfs / f"bus/pci/devices/{gpus[0].card}/mem_info_gtt_total").write_text(str(16 * 2**30))
    assert "this GPU has 16.0" in why_too_small(workspace, gpus, 36)
    assert why_too_small(workspace, gpus, 9) is None


def test_two_runs_never_share_a_card_even_by_its_partitions(tmp_path):
    gpus = find_gpus(write_sysfs(tmp_path / "sys", MI300X_CPX, MI300X_CPX))
    one, other, third = (access.CardPool(gpus, tmp_path / "locks", Impatient()) for _ in range(3))
    first = one.take(2)
    with pytest.raises(WouldWaitError):
        other.take(9)
    second = other.take(1)
    assert [gpu.render_minor for gpu in first + second] == [128, 129, 136]
    with pytest.raises(WouldWaitError):
        third.take(1)
    one.give_back(first)
    other.give_back(second)
    assert third.take(16) == gpus


def test_one_run_shares_a_cards_partitions_and_frees_it_with_the_last(tmp_path):
    gpus = find_gpus(write_sysfs(tmp_path / "sys", MI300X_CPX, MI300X_CPX))
    ours, theirs = (access.CardPool(gpus, tmp_path / "locks", Impatient()) for _ in range(2))
    first, second = ours.take(1), ours.take(2)
    assert [gpu.render_minor for gpu in first + second] == [128, 129, 130]
    ours.give_back(first)
    with pytest.raises(WouldWaitError):
        theirs.take(9)
    ours.give_back(second)
    assert theirs.take(16) == gpus


def test_servers_with_shares_fill_a_card_and_keep_other_runs_off_it(tmp_path):
    gpus = find_gpus(write_sysfs(tmp_path / "sys", RX_7900_XTX, RX_7900_XTX))
    ours, theirs = (access.CardPool(gpus, tmp_path / "locks", Impatient()) for _ in range(2))
    taken = [ours.take(1, 0.4) for _ in range(4)]
    assert taken == [gpus[:1], gpus[:1], gpus[1:], gpus[1:]]
    ours.give_back(gpus, 0.4)
    with pytest.raises(WouldWaitError):
        theirs.take(1, 0.1)
    ours.give_back(gpus[:1], 0.4)
    assert theirs.take(1) == gpus[:1]


def test_only_the_given_cards_are_passed_with_numeric_groups(settings, tmp_path):
    nodes = access.device_nodes(find_gpus(settings.sysfs)[1:])
    assert nodes == ["/dev/kfd", "/dev/dri/renderD129"]
    assert access.container_options([str(tmp_path)]) == {
        "devices": [f"{tmp_path}:{tmp_path}:rw"],
        "group_add": [str(tmp_path.stat().st_gid)],
    }


def test_a_model_in_the_cache_folder_is_used_and_its_links_are_resolved(settings, tmp_path):
    folder = settings.cache / "models" / "org" / "model"
    folder.mkdir(parents=True)
    (tmp_path / "blob").write_text("{}")
    (folder / "config.json").symlink_to(tmp_path / "blob")
    found = fetch_model(settings, "org/model", Impatient())
    assert model_files(found) == {"config.json": tmp_path / "blob"}
    with pytest.raises(InputError, match=r"holds no config\.json"):
        fetch_model(settings, str(tmp_path), Impatient())


@pytest.mark.parametrize(
    ("grace", "limit", "reason"),
    [(0.05, 600, "hang: no sign of life"), (0.5, 0.01, "the run's time limit passed")],
)
def test_a_frozen_runner_is_given_up_from_outside(monkeypatch, grace, limit, reason):
    def frozen():
        yield b"a line in two "
        yield b"pieces\n"
        time.sleep(5)

    monkeypatch.setattr(follow, "GRACE_SECONDS", grace)
    asked, job = [], Job("cpu", ServerSetup("m"), (), 1, 1)
    runner = Runner(frozen(), lambda: asked.append(1))
    seen = follow.watch_server(job, runner, time.monotonic() + limit, Silent())
    assert seen.lost.startswith(reason)
    assert (asked, list(seen.log), seen.done) == ([1], ["a line in two pieces"], False)
