import pytest

from rocm_images.common.errors import InputError
from rocm_images.gpu.names import resolve_gpu
from rocm_images.plan.project_files import load_project
from support.projects import CHECKOUT


@pytest.fixture(scope="module")
def matrix():
    return load_project(CHECKOUT / "matrix.yaml").matrix


@pytest.mark.parametrize(
    ("name", "gfx"),
    [
        ("7900 XTX", "gfx1100"),
        ("7900", "gfx1100"),
        ("  amd radeon(TM) RX7900-xtx 24GB ", "gfx1100"),
        ("Navi 31 [Radeon RX 7900 XT/7900 XTX/7900M]", "gfx1100"),
        ("1002:744c", "gfx1100"),
        ("0x744C", "gfx1100"),
        ("W7800", "gfx1100"),
        ("7800", "gfx1101"),
        ("RX 7600 XT", "gfx1102"),
        ("rx 9070xt", "gfx1201"),
        ("R9700", "gfx1201"),
        ("9060", "gfx1200"),
        ("AMD Instinct MI300X VF", "gfx942"),
        ("mi300", "gfx942"),
        ("MI 355X", "gfx950"),
        ("AMD Instinct MI250X/MI250", "gfx90a"),
        ("gfx942:sramecc+:xnack-", "gfx942"),
        ("amdgcn-amd-amdhsa--GFX90A", "gfx90a"),
        ("gfx1036", "gfx1036"),
        ("AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", "gfx1151"),
        ("AMD Ryzen AI 9 HX 370 w/ Radeon 890M", "gfx1150"),
        ("strix-halo", "gfx1151"),
    ],
)
def test_names_as_people_type_them(matrix, name, gfx):
    assert resolve_gpu(name, matrix) == (gfx,)


def test_every_product_of_the_matrix_finds_its_own_target(matrix):
    for gfx, target in matrix.targets.items():
        assert {resolve_gpu(product, matrix) for product in target.products} <= {(gfx,)}


def test_a_family_and_the_cpu(matrix):
    assert resolve_gpu("RDNA", matrix) == matrix.members("rdna")
    assert resolve_gpu("cpu", matrix) == ()


@pytest.mark.parametrize(
    "name", ["", "Radeon", "RTX 4090", "RX 6800M", "RX 7700S", "Ryzen 5 7600", "gfx11000", "790"]
)
def test_a_near_miss_is_never_guessed(matrix, name):
    with pytest.raises(InputError, match="not a GPU that the matrix knows"):
        resolve_gpu(name, matrix)


def test_an_ambiguous_name_lists_its_targets(matrix):
    with pytest.raises(InputError, match="gfx1150, gfx1151"):
        resolve_gpu("strix", matrix)
