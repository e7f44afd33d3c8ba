"""`doctor`, `inspect` and `smoke` on real Podman. support/small_images.py names the stand-ins."""

import json
from pathlib import Path

import pytest
from docker.errors import APIError

from rocm_images.common.errors import UnavailableError
from rocm_images.common.progress import Silent
from support import chat_server
from support.small_images import FACTS, PREFIX


def test_doctor_asks_for_no_docker(podman, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = podman.tool("doctor", "--json")
    checks = {check["name"]: check for check in json.loads(ran.stdout)["checks"]}
    assert (ran.returncode, checks["engine"]["detail"].split()[0]) == (0, "Podman")
    assert "GiB free" in checks["disk"]["detail"]


def test_inspect_finds_what_it_finds_on_docker(cli, podman, images, tmp_path):
    def statuses(document):
        return {check["name"]: check["status"] for check in document["checks"]}

    image = images.make()
    podman.copy_from_docker(image, tmp_path)
    ran = podman.tool("inspect", image, "--json")
    assert ran.returncode == 0, ran.stderr
    assert statuses(json.loads(ran.stdout)) == statuses(cli("inspect", image, "--json").json)


def test_a_removal_that_is_refused_once_is_repeated(engine, images, monkeypatch):
    """Podman's race cannot be provoked, so its refusal is played before the real Docker engine."""
    image, api = engine.fetch(images.make(), Silent()), engine.client.api
    remove, names, refusals = api.remove_container, [], []

    def refusing(name, **options):
        names.append(name)
        if refusals:
            raise APIError(refusals.pop())
        remove(name, **options)

    monkeypatch.setattr(api, "remove_container", refusing)
    refusals[:] = ["container state improper: stopped"]
    assert engine.run(image, ["echo", "done"], timeout=60).stdout == "done\n"
    assert api.containers(all=True, filters={"name": names[-1]}) == []
    refusals[:] = ["the device is busy"] * 2
    with pytest.raises(UnavailableError, match="remove the container"):
        engine.run(image, ["true"], timeout=60)
    remove(names[-1], force=True)


@pytest.fixture(scope="module")
def server_image(podman, images, tmp_path_factory):
    program = f"#!{PREFIX}/bin/python\n{Path(chat_server.__file__).read_text()}"
    facts = FACTS.model_copy(update={"rocm": None, "target": "cpu", "gfx": (), "patches": ()})
    files = {"/usr/local/bin/vllm": program.encode()}
    image = images.make("chmod +x /usr/local/bin/vllm", files, facts=facts)
    podman.copy_from_docker(image, tmp_path_factory.mktemp("saved"))
    return image


@pytest.mark.parametrize(
    ("fault", "verdict"), [("", "passed"), ("crash", "failed"), ("hang", "failed")]
)
def test_smoke_judges_and_leaves_no_container(podman, server_image, tmp_path, fault, verdict):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    scenario = tmp_path / "capital.yaml"
    scenario.write_text(
        "format: 1\ntraffic: [{chat: Capital of France, expect: {contains: Paris}}]"
    )
    flags = [f"--model={tmp_path}/model", f"--scenario={scenario}", f"--env=FAULT={fault}"]
    ran = podman.tool("smoke", server_image, *flags, "--timeout=5", "--json")
    assert json.loads(ran.stdout)["verdict"] == verdict, ran.stderr
    assert podman.run("podman", "ps", "--all", "--quiet").stdout == ""
