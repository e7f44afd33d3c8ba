import re
import shlex

import pytest

from rocm_images.cli.main import command_parser
from support.workflows import WORKFLOWS, load

JOBS = {
    (path.name, name): job
    for path in sorted(WORKFLOWS.glob("*.yml"))
    for name, job in load(path.name)["jobs"].items()
}
STEPS = [step for job in JOBS.values() for step in job.get("steps", ())]


@pytest.mark.parametrize(
    "line", sorted({s["run"] for s in STEPS if s.get("run", "").startswith("rocm-images ")})
)
def test_each_command_is_one_that_the_tool_accepts(line):
    _, command, *arguments = shlex.split(line)
    assert command_parser(command)[0].parse_known_args(arguments)[1] == []


def test_actions_are_pinned_by_commit():
    foreign = [s["uses"] for s in STEPS if not s.get("uses", "./").startswith("./")]
    assert foreign
    assert [name for name in foreign if not re.fullmatch(r".+@[0-9a-f]{40}", name)] == []


def test_pull_requests_get_no_secret_and_no_machine_of_ours():
    assert not re.search(r"secrets\.|self-hosted", (WORKFLOWS / "pull-request.yml").read_text())
    for name in ("release.yml", "images.yml"):
        assert "pull_request" not in (WORKFLOWS / name).read_text()


def test_only_the_publish_job_holds_release_rights():
    holders = [name for name, job in JOBS.items() if "RELEASE_" in str(job.get("steps"))]
    assert holders == [name for name, job in JOBS.items() if job.get("environment") == "release"]
    assert holders == [("images.yml", "publish")]
