import io
import tarfile

import pytest

from rocm_images.patchfile.changes import PatchedFile
from rocm_images.registry.layering import layer_archive

FILE = PatchedFile(b"text")


def members(files):
    with tarfile.open(fileobj=io.BytesIO(layer_archive(files, 5))) as archive:
        return archive.getmembers()


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"a/b/c": FILE}, ["a/", "a/b/", "a/b/c"]),
        ({"a/gone": None}, ["a/", "a/.wh.gone"]),
        ({"a": None, "a/b": FILE}, ["a/", "a/b"]),
        ({"a/b/c": None, "a/b": FILE}, ["a/", "a/b"]),
        ({f"{'é' * 120}/b": FILE}, [f"{'é' * 120}/", f"{'é' * 120}/b"]),
    ],
)
def test_a_layer_holds_folders_before_files_and_whiteouts_only_where_needed(files, names):
    assert [member.name + "/" * member.isdir() for member in members(files)] == names


def test_anyone_can_read_the_files_and_their_order_does_not_matter():
    files = {"a/tool": PatchedFile(b"", executable=True), "a/data": FILE}
    found = [(m.name, m.mode, m.uid, m.gid, m.mtime) for m in members(files)]
    assert found == [("a", 0o755, 0, 0, 5), ("a/data", 0o644, 0, 0, 5), ("a/tool", 0o755, 0, 0, 5)]
    assert layer_archive(files, 5) == layer_archive(dict(reversed(files.items())), 5)
