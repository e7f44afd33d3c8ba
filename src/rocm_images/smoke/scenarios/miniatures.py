"""A miniature: a model's real shape with few layers and seeded weights, and its traffic."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rocm_images.common.validation import StrictModel, invalid, text_matching
from rocm_images.evidence.records import ServedMiniature
from rocm_images.plan.matrix import Margins
from rocm_images.smoke.scenarios.steps import Pattern

# Those of smoke_tests/runner/miniatures/formats.py.
Quantisation = Literal[
    "fp8",
    "fp8-block",
    "awq",
    "gptq",
    "mxfp4",
    "compressed-fp8",
    "compressed-int8",
    "compressed-int4",
    "quark-fp8",
]
Config = dict[str, Any]

# Those of smoke_tests/runner/miniatures/vocabulary.py.
_TOKENS = {"vocab_size": 1024, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
# They differ, since loaders tell by these whether a stack of experts is transposed.
_NARROW_MODEL, _NARROW_FEED_FORWARD = 256, 384
_FEED_FORWARD = re.compile("intermediate_size|ff_dim")
_RECURRENT = re.compile("linear_|mamba_")
# The numbers of tokens at which a model begins to compute in another way.
_WINDOWS = (
    "sliding_window",
    "attention_chunk_size",
    "index_topk",
    "chunk_size",
    "mamba_chunk_size",
)
_TRAINED_LENGTH = "original_max_position_embeddings"
# Rounding now and then picks another expert, and with seeded weights no two experts are alike.
# docs/miniatures.md has the runs that these come from.
EXPERT_MARGINS, EIGHT_BIT_MARGINS = Margins(token=2, mean=0.12), Margins(token=4, mean=0.45)
_CHUNK_OF_LINEAR_ATTENTION = 64
_ANSWER = {"max_tokens": 8, "ignore_eos": True}
_LONG_ANSWER = _ANSWER | {"max_tokens": 80}
_LONGEST_ON_A_CPU, _CHUNK_ON_A_GPU = 1024, 2048
_FRACTION = re.compile(r"-?\d+(\.\d+|(\.\d+)?[eE][-+]?\d+)")


def _with_numbers(value: Any) -> Any:
    """A scenario keeps `1e-05` as text, like any number that would print otherwise."""
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    return float(value) if isinstance(value, str) and _FRACTION.fullmatch(value) else value


def _check_config(config: Config) -> Config:
    listed = config.get("architectures")
    if not isinstance(listed, list) or not listed or "model_type" not in config:
        hint = "Copy both from the model's config.json."
        raise invalid("needs a list of 'architectures' and a 'model_type'", hint)
    if "quantization_config" in config:
        raise invalid("is set by the test", "Use 'quantisation'.", "quantization_config")
    if not isinstance(config.get("text_config", {}), dict):
        raise invalid("is not a mapping", "Copy it from the model's config.json.", "text_config")
    return dict(_with_numbers(config))


def _thresholds_in(config: Config) -> Iterator[tuple[int, str]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _thresholds_in(value)
        elif key in (*_WINDOWS, _TRAINED_LENGTH) and isinstance(value, int) and value > 8:
            yield value, key
        elif key == "linear_num_key_heads":
            yield _CHUNK_OF_LINEAR_ATTENTION, "chunk_size"


def _narrowed(config: Config) -> Config:
    """The hidden size is cut only where the size of a head does not follow from it."""
    parts = {key: _narrowed(value) for key, value in config.items() if isinstance(value, dict)}
    widths = {key: _NARROW_FEED_FORWARD for key in config if _FEED_FORWARD.search(key)}
    if "head_dim" in config or "v_head_dim" in config:
        widths["hidden_size"] = _NARROW_MODEL
    cut = {k: min(config[k], most) for k, most in widths.items() if isinstance(config.get(k), int)}
    return config | parts | cut


class Miniature(StrictModel):
    of: Annotated[str, text_matching(r"\w[\w./-]*", "a model", "Qwen/Qwen3-30B-A3B")]
    """The real model."""
    config: Annotated[Config, AfterValidator(_check_config)]
    """Its config.json, with fewer layers and experts."""
    narrow: bool = False
    """Its widths are cut too. It is then cheap, and says nothing of the real model."""
    quantisation: Quantisation | None = None
    in_transformers: bool = True
    """Without it, vLLM makes the weights, and the image's plainest path is the reference."""
    gains: dict[Pattern, Annotated[float, Field(gt=0, le=1000)]] = Field(default_factory=dict)
    """How much the weights whose names match a pattern amplify, where the usual does not suit."""
    renames: dict[Pattern, Annotated[str, Field(pattern=r"^[\w.]*$")]] = Field(default_factory=dict)
    """Replacements in the weights' names, where transformers saves others than were published."""
    transposed_experts: bool = False
    """Its checkpoint stacks the experts by input and then output, whatever transformers saves."""
    special_tokens: Annotated[dict[str, str], Field(max_length=64, default_factory=dict)]
    """By the names that its processor knows. They get the ids from 3 on."""
    chats: bool = True
    """Without it, it gets only those of the common forms that are no chat."""
    picture: str = ""
    """What stands for a picture in a prompt."""
    processor: Annotated[Config, AfterValidator(_with_numbers)] = Field(default_factory=dict)
    """Its preprocessor_config.json."""

    @property
    def architecture(self) -> str:
        return str(self.config["architectures"][0])

    @property
    def _text_config(self) -> Config:
        return dict(self.config.get("text_config", self.config))

    @property
    def has_experts(self) -> bool:
        return any("experts" in key and value for key, value in self._text_config.items())

    @property
    def _dtype(self) -> str:
        return "float16" if self.quantisation in ("awq", "gptq") else "bfloat16"

    @property
    def recurrent_shape(self) -> str:
        """What decides on the kernels of its linear attention or Mamba layers, if it has any."""
        sizes = sorted(item for item in self._text_config.items() if _RECURRENT.match(item[0]))
        return f"{self._dtype} {sizes}" if sizes else ""

    @property
    def label(self) -> str:
        return f"{self.of} ({', '.join(filter(None, ['miniature', self.quantisation]))})"

    @property
    def report(self) -> ServedMiniature:
        quantisation = self.quantisation or ""
        return ServedMiniature(
            of=self.of,
            architecture=self.architecture,
            quantisation=quantisation,
            narrow=self.narrow,
            plainest_path=not self.in_transformers,
        )

    @property
    def config_file(self) -> bytes:
        """The config.json from which the runner makes all the rest."""
        shared = {**_TOKENS, "dtype": self._dtype}
        config: Config = (_narrowed(self.config) if self.narrow else self.config) | shared
        if text := config.get("text_config"):
            config["text_config"] = text | shared
            del config["vocab_size"]  # Some classes only read it from the text's.
            if self.narrow and "out_hidden_size" in config.get("vision_config", ()):
                config["vision_config"] |= {"out_hidden_size": text.get("hidden_size")}
        config["miniature"] = self.model_dump(exclude={"of", "config"})
        return json.dumps(config).encode()


def _step(**fields: Any) -> Config:
    return {"parameters": _ANSWER, "expect": {"noise": True}, **fields}


def _around(threshold: int, key: str) -> Iterator[Config]:
    """An answer crosses the threshold, and a prompt goes far past a window. A letter is a token."""
    only = ["gpu"] if threshold > _LONGEST_ON_A_CPU else ["gpu", "cpu"]
    before = threshold - _ANSWER["max_tokens"] // 2
    yield _step(completion=f"{{letters:{before}}}", only=only)
    if key in _WINDOWS:
        beyond = threshold // 2 if "cpu" in only else _CHUNK_ON_A_GPU
        prompt = f"{{letters:{threshold + beyond + 1}}}"
        longer = _ANSWER | {"max_tokens": 24}
        yield _step(completion=prompt, parameters=longer, only=only, together=True)


def usual_traffic(miniatures: Iterable[Miniature]) -> list[Config]:
    """The steps of a scenario that gives none of its own."""
    miniatures = list(miniatures)
    traffic = [
        _step(completion="{letters:20}", parameters=_ANSWER | {"max_tokens": 16}),
        # Some faults show only late in an answer.
        _step(completion="{letters:1-24}", concurrent=5, parameters=_LONG_ANSWER),
        _step(completion="{letters:1-24}", concurrent=17, only="cpu"),
        # Kernels and graphs are chosen by the size of the batch.
        _step(completion="{letters:1-40}", concurrent=[2, 3, 9, 17, 33, 130], only="gpu"),
        # More than one chunk of prefill, beside requests that decode.
        _step(completion="{letters:2100}", only="gpu"),
        _step(completion="{letters:1-40}", concurrent=4, together=True, only="gpu"),
    ]
    for threshold in sorted({n for each in miniatures for n in _thresholds_in(each.config)}):
        traffic += _around(*threshold)
    if all(each.picture for each in miniatures):
        for number, colours in enumerate((["red"], ["blue"], ["green", "red"])):
            urls = ({"url": f"{{image:{colour}}}"} for colour in colours)
            content = [{"type": "image_url", "image_url": url} for url in urls]
            message = {"role": "user", "content": [*content, {"type": "text", "text": "Which?"}]}
            traffic.append(_step(messages=[message], together=number == 2))
    return traffic
