"""Backports whose cure no scenario is sure to prove, before and after, in real vLLM code."""

import pytest

from rocm_images.cli.main import command_parser
from rocm_images.cli.options import settings_from
from rocm_images.common.progress import Silent
from rocm_images.patchfile.changes import changes_of
from rocm_images.plan.project_files import read_patch
from rocm_images.sources.resolvers import install_python
from rocm_images.sources.sdist import source_tree
from support.cures import CASES, PACKAGES, PROGRAM, RELEASES
from support.projects import CHECKOUT, ProjectDir

pytestmark = pytest.mark.older

IMAGES = ProjectDir(CHECKOUT).images()


@pytest.fixture
def planned(release):
    return IMAGES[f"v{release}-cpu"]


@pytest.fixture
def image(engine, site_variables, planned):
    return engine.fetch(f"{site_variables['ROCM_IMAGES_REGISTRY']}:{planned.tag}", Silent())


@pytest.fixture
def settings(site_variables, monkeypatch):
    # `make release` has filled the usual cache.
    monkeypatch.delenv("ROCM_IMAGES_CACHE")
    for name, value in site_variables.items():
        monkeypatch.setenv(name, value)
    return settings_from(command_parser("smoke")[0].parse_args([]))


@pytest.fixture
def volumes(settings, number, tmp_path):
    if number not in PACKAGES:
        return []
    install_python(settings, PACKAGES[number], "3.12", tmp_path)
    return [f"{tmp_path}:/packages:ro"]


@pytest.fixture
def source(settings, planned):
    return source_tree(settings, planned.vllm, planned.release.sha256, Silent())


@pytest.mark.parametrize(("number", "release"), [(n, r) for n in CASES for r in RELEASES[n]])
def test_the_fault_is_there_before_the_patch_and_gone_after_it(
    engine, planned, image, source, volumes, number
):
    program, *expected = CASES[number]
    (file,) = CHECKOUT.glob(f"images/patches/backports/{number}-*.patch")
    changed = changes_of(source, [read_patch(file)]).files
    before = {path: (source / path).read_bytes() for path in changed}
    after = {path: patched.content for path, patched in changed.items()}
    seen = []
    for files in (before, after):
        installed = {f"{planned.site_packages}/{path}": text for path, text in files.items()}
        command = ["python", "-c", PROGRAM.format(program)]
        done = engine.run(image, command, installed, timeout=900, volumes=volumes)
        seen.append((done.stdout or done.stderr).splitlines()[-1])
    assert seen == expected
