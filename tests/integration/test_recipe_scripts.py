"""The scripts in images/common, in containers of the real base image."""

import subprocess

import pytest

from support.projects import CHECKOUT


@pytest.fixture
def in_container(base_image):
    def run(script, *flags):
        mounts = [f"--volume={CHECKOUT}/images/common:/common:ro", "--tmpfs=/compile-slot"]
        command = ["docker", "run", "--rm", "--network=none", *mounts, *flags, base_image]
        return subprocess.check_output([*command, "sh", "-ec", script], text=True).splitlines()

    return run


@pytest.mark.parametrize(
    ("flags", "jobs"),
    [(["--memory=5g"], 1), (["--memory=1g"], 1), (["--cpus=1.5"], 1), (["--env=MAX_JOBS=77"], 77)],
)
def test_a_compile_stays_within_the_containers_limits(in_container, flags, jobs):
    assert in_container("sh /common/limit-compile printenv MAX_JOBS", *flags)[-1] == str(jobs)


def test_without_limits_a_compile_gets_a_job_for_each_core_that_has_4_gb(in_container):
    script = "nproc; grep MemTotal /proc/meminfo; sh /common/limit-compile printenv MAX_JOBS"
    cores, memory, *_, jobs = in_container(script)
    assert int(jobs) == max(1, min(int(cores), int(memory.split()[1]) * 1024 // (4 * 10**9)))


def test_compiles_take_turns(in_container):
    first = "touch /started; until [ -s /second ]; do sleep 0.05; done; echo first"
    script = f"""
        sh /common/limit-compile sh -c '{first}' >>/log &
        until [ -e /started ]; do sleep 0.05; done
        sh /common/limit-compile sh -c 'echo second >>/log' >/second
        cat /log /second
    """
    lines = [line for line in in_container(script) if not line.startswith("compiling with")]
    assert lines == ["first", "second", "waiting for another compile on this builder"]


def test_what_a_step_wrote_gets_one_date_and_the_rest_keeps_its_own(in_container):
    script = """
        stat -c %Y /usr/bin/env
        mkdir '/usr/share/a b'; echo >'/usr/share/a b/new'; ln -s /usr/bin/env /usr/share/link
        sh /common/fix-times
        stat -c %Y /usr/bin/env '/usr/share/a b/new' /usr/share/link /usr/share /usr
    """
    before, after, *written = in_container(script)
    assert (after, written) == (before, ["315532800"] * 4)


def test_an_edit_that_matches_nothing_fails(in_container):
    script = """
        echo old >/file
        sh /common/edit /file s/old/new/ && cat /file
        sh /common/edit /file s/old/new/ 2>&1 || echo failed
    """
    edited, message, status = in_container(script)
    assert (edited, status) == ("new", "failed")
    assert "matches nothing in /file" in message
