"""The real builder, pushing to the real registry behind a proxy."""

import threading

import pytest

from support import tiny
from support.half_written import half_written
from support.registry_proxy import Answer, proxy_to
from support.services import real_registry


@pytest.fixture
def build_through(cli, tmp_path):
    """`answer` gets the builder's requests to store a manifest, while no other is under way."""

    def run(answer):
        project = tiny.tiny_project(tmp_path / "project", tmp_path / "cache")
        turn = threading.Lock()

        def in_turn(call):
            with turn:
                stores_part = call.method == "PUT" and "/manifests/part-" in call.path
                return answer(call) if stores_part else call.forward()

        with real_registry(tmp_path / "registry") as host, proxy_to(host, in_turn) as proxy:
            flags = ["--matrix", project.matrix, "--registry", f"{proxy.host}/vllm"]
            return cli("build", "--json", *flags)

    return run


def test_a_push_that_meets_another_writer_is_made_again(build_through, tmp_path):
    refusals = []

    def answer(call):
        if refusals:
            return call.forward()
        with half_written(tmp_path / "registry", "staged blobs"):
            refusals.append(call.forward())
        return refusals[0]

    ran = build_through(answer)
    assert [refusal.status for refusal in refusals] == [400]
    assert (ran.code, ran.json["images"][0]["status"]) == (0, "built"), ran.err


def test_a_refused_push_is_not_blamed_on_the_image(build_through):
    reasons = [{"code": "DENIED", "message": text} for text in ("over quota", "ask the owner")]
    ran = build_through(lambda call: Answer.of({"errors": reasons}, 400))
    assert (ran.code, ran.json["images"][0]["status"]) == (3, "not-tested")
    assert "could not push" in ran.err
    assert "over quota" in ran.err


def test_a_file_that_the_package_leaves_out_stops_the_build(cli, tmp_path, registry):
    source = tiny.SOURCE | {"vllm/templates/unlisted.jinja": "{{ messages }}\n"}
    project = tiny.tiny_project(tmp_path / "project", tmp_path / "cache", source)
    ran = cli("build", "--matrix", project.matrix, "--registry", registry)
    assert ran.code == 1
    assert "were not installed" in ran.err
    assert "vllm/templates/unlisted.jinja" in ran.err
    assert "vllm/chat.jinja" not in ran.err
