"""Puts the docstrings of a model's fields into its JSON schema.

pydantic's `use_attribute_docstrings` does the same, but parses the source at every import.
"""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import Any

from pydantic import BaseModel


def _docstrings(model: type) -> dict[str, str]:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def describe_fields(schema: dict[str, Any], model: type[BaseModel]) -> None:
    docstrings: dict[str, str] = {}
    for ancestor in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        docstrings |= _docstrings(ancestor)
    for name, field in model.model_fields.items():
        if name in docstrings:
            schema["properties"][field.alias or name]["description"] = docstrings[name]
