import subprocess

import pytest

from support import staging
from support.projects import CHECKOUT
from support.workflows import commands


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", ".github"]])
def test_the_workflows_pass_their_linters(linter):
    done = subprocess.run(linter, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_unpublished_images_get_jobs_and_a_skipped_smoke_job_publishes_nothing(
    cli, project, registry, tmp_path, monkeypatch
):
    """The images and their records are stand-ins; the registry and the commands are real."""
    monkeypatch.chdir(project.root)
    workspace = staging.workspace_for(registry, tmp_path)
    tested, skipped = (
        project.images()[f"v0.30.0-rocm10.0.0-{gfx}"] for gfx in ("gfx942", "gfx950")
    )
    staging.stage(workspace, tested)
    staging.stage(workspace, skipped, records=staging.untested_records)

    def run(workflow, job, only):
        values = {"vars.REGISTRY": registry, "inputs.only": only, "inputs.only || '*'": only}
        (arguments,) = commands(workflow, job, values)
        return cli(*arguments)

    both = f"{tested.id},{skipped.id}"
    assert len(run("release.yml", "plan", both).json["batches"]) == 2
    assert run("images.yml", "publish", both).code == 3
    assert [batch["only"] for batch in run("release.yml", "plan", both).json["batches"]] == [
        skipped.id
    ]
    nothing = run("release.yml", "plan", tested.id).json
    assert (nothing["any"], nothing["stacks"], nothing["batches"]) == (False, [], [])


def test_a_runner_answers_only_for_its_own_target_of_a_family(
    cli, project, registry, tmp_path, monkeypatch
):
    monkeypatch.chdir(project.root)
    family = project.images()["v0.35.0-rocm10.1.0-rdna"]

    def tested_on_one(image, digest):
        return [*staging.untested_records(image, digest), staging.smoke_record(image, digest)]

    staging.stage(staging.workspace_for(registry, tmp_path), family, records=tested_on_one)

    def run(job, target=""):
        values = {"vars.REGISTRY": registry, "inputs.only": family.id, "matrix.job.target": target}
        (arguments,) = commands("images.yml", job, values)
        return cli(*arguments).code

    assert run("smoke", "gfx1100") == 0
    assert "gfx1201" not in (project.root / "smoke.xml").read_text()
    assert [run("smoke", "gfx1201"), run("smoke", "gfx942"), run("publish")] == [3, 2, 3]
