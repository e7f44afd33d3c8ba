import subprocess
import sys

from pydantic import BaseModel, ConfigDict, Field

from rocm_images.common.validation import StrictModel


def test_fields_are_described_as_pydantic_itself_would():
    class Parent(StrictModel):
        inherited: int
        """From the parent."""

    class Child(Parent):
        """The class's own text."""

        bare: int
        renamed: int = Field(alias="other-name")
        """Two
        lines."""

    class ByPydantic(BaseModel):
        model_config = ConfigDict(use_attribute_docstrings=True)

        inherited: int
        """From the parent."""
        bare: int
        renamed: int = Field(alias="other-name")
        """Two
        lines."""

    properties = Child.model_json_schema()["properties"]
    assert properties == ByPydantic.model_json_schema()["properties"]
    assert properties["other-name"]["description"] == "Two\nlines."


def test_importing_the_models_reads_no_source():
    program = "import linecache, rocm_images.plan.project; print(*linecache.cache)"
    assert "rocm_images" not in subprocess.check_output([sys.executable, "-c", program], text=True)
