"""The base of every file that users write, and its error messages."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from rocm_images.common.errors import suggest
from rocm_images.common.yaml_document import YamlDocument


def invalid(problem: str, hint: str, key: str = "") -> PydanticCustomError:
    """An error with a hint, for validators to raise. `key` points below the validated value."""
    return PydanticCustomError(
        "invalid", "{problem}", {"problem": problem, "hint": hint, "key": key}
    )


class StrictModel(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise invalid("unknown key", suggest(key, known), key)
            if data.get("format") == "1":
                return {**data, "format": 1}
        return data


def text_matching(pattern: str, what: str, example: str, fold: Callable[[str], str] = str) -> Any:
    """Annotations for text of a fixed form, which also keeps it from becoming syntax elsewhere."""
    compiled = re.compile(pattern)

    def check(value: str) -> str:
        folded = fold(value.strip())
        if not compiled.fullmatch(folded):
            raise invalid(f"{value[:80]!r} is not {what}", f"Write it like '{example}'.")
        return folded

    return AfterValidator(check)


def _as_typed(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return value


def _without_v(version: str) -> str:
    return version.lower().removeprefix("v")


TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
_NUMBER = r"(0|[1-9][0-9]{0,8})"
RELEASE_NUMBER = rf"{_NUMBER}(\.{_NUMBER}){{1,3}}((a|b|rc){_NUMBER})?(\.post{_NUMBER})?"

Name = Annotated[str, text_matching(r"[a-z0-9][a-z0-9._-]{0,63}", "a name", "my-name", str.lower)]
Gfx = Annotated[
    str, text_matching(r"gfx[0-9]{1,2}[0-9a-f]{2}", "a gfx target", "gfx1100", str.lower)
]
ReleaseNumber = Annotated[
    str,
    text_matching(RELEASE_NUMBER, "a release number", "7.14.1", _without_v),
    TEXT_OR_NUMBER,
]
Sha256 = Annotated[
    str, text_matching(r"[0-9a-f]{64}", "a SHA-256 digest", "<64 hex digits>", str.lower)
]
VariableName = Annotated[
    str, text_matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name", "HSA_XNACK")
]
VariableValue = Annotated[
    str,
    BeforeValidator(_as_typed),
    text_matching(r"[^\x00-\x1f\x7f]*", "one line of text", "1"),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
Environment = dict[VariableName, VariableValue]

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "dict_type": "'key: value' lines",
    "model_type": "'key: value' lines",
    "list_type": "a list, such as [a, b]",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "one value",
}


def _in_words(error: ErrorDetails) -> tuple[str, str]:
    """The problem and the hint."""
    kind = error["type"]
    if kind == "invalid":
        return error["ctx"]["problem"], error["ctx"]["hint"]
    if kind == "missing":
        return "this key is required", f"Add '{error['loc'][-1]}: ...'."
    if kind not in _EXPECTED:
        return f"{error['input']!r:.80} is not allowed", f"{error['msg']}."
    hint = f"Write {_EXPECTED[kind]}."
    if error["input"] is None:
        return "is empty", hint
    return "has the wrong form", hint


def validate(model: type[Model], document: YamlDocument, context: object = None) -> Model:
    """The document as `model`, or an error with file, line, key and fix."""
    try:
        return model.model_validate(document.data, context=context)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        path = tuple(part for part in first["loc"] if part != "[key]")
        if first["type"] == "invalid" and first["ctx"]["key"]:
            path = (*path, first["ctx"]["key"])
        problem, hint = _in_words(first)
        raise document.error(path, problem, hint) from error
