from rocm_images.patchfile.changes import changes_of
from rocm_images.plan.project_files import read_patch

HEAD = "diff --git a/vllm/a.py b/vllm/a.py\n--- a/vllm/a.py\n+++ b/vllm/a.py\n"


def test_a_patchs_lines_are_counted_in_the_final_file(project, tmp_path):
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm" / "a.py").write_text("a\nb\nc\n")
    first = project.add_patch("0901", HEAD + "@@ -1,3 +1,4 @@\n a\n-b\n+B\n+BB\n c\n")
    second = project.add_patch("0902", HEAD + "@@ -1,4 +1,5 @@\n+top\n a\n B\n-BB\n+X\n c\n")
    changes = changes_of(tmp_path, [read_patch(first), read_patch(second)])
    assert changes.files["vllm/a.py"].content == b"top\na\nB\nX\nc\n"
    assert changes.lines == {"0901": {"vllm/a.py": [3]}, "0902": {"vllm/a.py": [1, 4]}}
    assert (tmp_path / "vllm" / "a.py").read_text() == "a\nb\nc\n"
