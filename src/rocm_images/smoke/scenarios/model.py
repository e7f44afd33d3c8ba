"""The structure of a scenario file, and of the defaults that its servers start from."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    model_validator,
)

from rocm_images.common.validation import Environment, Name, StrictModel, invalid, text_matching
from rocm_images.common.version_ranges import VersionRange, in_range
from rocm_images.plan.matrix import Margins as Margins
from rocm_images.smoke.scenarios.miniatures import (
    EIGHT_BIT_MARGINS,
    EXPERT_MARGINS,
    Miniature,
    usual_traffic,
)
from rocm_images.smoke.scenarios.runners import Runner, has_both
from rocm_images.smoke.scenarios.shapes import with_shape
from rocm_images.smoke.scenarios.soak import Soak
from rocm_images.smoke.scenarios.steps import (
    PLATFORMS,
    Counters,
    Counts,
    Platform,
    Platforms,
    Step,
    Texts,
    as_list,
)

Need = Literal["gpu", "fp8", "aiter", "aiter-radeon", "flash-attention"]
Split = Literal["tensor", "pipeline", "data"]
Needs = Annotated[tuple[Need, ...], BeforeValidator(as_list)]

_OWN_ARGUMENTS = ("host", "port", "model", "served-model-name", "tensor-parallel-size", "api-key")


def _with_booleans(value: Any) -> Any:
    """Reads `True` as a boolean too, since `--enforce-eager=True` is no flag that vLLM takes."""
    if isinstance(value, dict):
        return {key: _with_booleans(item) for key, item in value.items()}
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    return value


def _check_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    for name in arguments:
        if not re.fullmatch(r"[a-z][a-z0-9.-]*", name):
            hint = "Write it without leading dashes, like 'max-model-len: 4096'."
            raise invalid("not an argument of 'vllm serve'", hint, name)
        if name in _OWN_ARGUMENTS:
            raise invalid("is set by the test", "Use 'model' or 'parallel', or remove it.", name)
    return {name: _with_booleans(value) for name, value in arguments.items()}


Arguments = Annotated[dict[str, Any], AfterValidator(_check_arguments)]
Gibibytes = Annotated[float, Field(gt=0, le=10_000)]
Seconds = Annotated[float, Field(gt=0, le=86400)]
ModelName = Annotated[
    str, text_matching(r"[^\x00-\x1f-][^\x00-\x1f]*", "a model", "Qwen/Qwen3-1.7B")
]
Function = Annotated[
    str,
    text_matching(r"\w[\w/]*\.py:\w+", "a function", "vllm/_custom_ops.py:paged_attention_rocm"),
]


class Server(StrictModel):
    only: Platforms = PLATFORMS
    vllm: VersionRange | None = None
    """The releases that it is for."""
    needs: Needs = ()
    """It is left out where the target or the image lacks any of these."""
    model: ModelName | None = None
    """A Hugging Face name, with @revision if wanted, or a folder."""
    miniature: Miniature | None = None
    """A model that the test makes."""
    arguments: Arguments = Field(default_factory=dict)
    environment: Environment = Field(default_factory=dict)
    parallel: Counts = (1,)
    """Parallel sizes. Each that the host offers gets a server."""
    split: Split = "tensor"
    """The kind of parallelism."""
    runners: Annotated[
        tuple[Runner | Literal["default"], ...], BeforeValidator(as_list), Field(min_length=1)
    ] = ("default",)
    """Model runners. Where the release has a choice on a GPU, each gets a server."""
    memory: Gibibytes | None = None
    """The GPU memory that each rank needs, in GiB. With less, the scenario is not tested."""
    cache: Gibibytes | None = None
    """How much of `memory` is its KV cache. It can then share a GPU with other servers."""
    adapter: Name | None = None
    """The name under which to serve a LoRA adapter that the test makes for the model."""
    common_forms: bool | None = None
    """Whether it also gets the requests that suit every server. A miniature does by default."""
    reference: bool = True
    margins: Margins | None = None
    log_contains: Texts = ()
    """Proof that the intended code ran."""
    reaches: Annotated[tuple[Function, ...], BeforeValidator(as_list)] = ()
    """Functions that must run, as the server starts or during the scenario."""

    @model_validator(mode="before")
    @classmethod
    def _with_shape(cls, data: Any, info: ValidationInfo) -> Any:
        return with_shape(data, shapes=info.context or {})

    @property
    def _has_fp8(self) -> bool:
        quantisation = self.miniature and self.miniature.quantisation
        return any(
            "fp8" in str(each) for each in (quantisation, self.arguments.get("kv-cache-dtype"))
        )

    def is_offered(self, offers: Collection[str]) -> bool:
        """A miniature in FP8 needs a GPU that has it, and any CPU converts it."""
        implied = ["fp8"] if self.miniature and self._has_fp8 and "gpu" in offers else []
        return {*self.needs, *implied}.issubset(offers)

    @property
    def gets_common_forms(self) -> bool:
        return bool(self.miniature) if self.common_forms is None else self.common_forms

    @property
    def own_model(self) -> str | None:
        return self.miniature.label if self.miniature else self.model

    def own_margins(self, *, rounds: bool) -> Margins | None:
        """`rounds` says that it computes in 16 bits or fewer."""
        if self.margins or not self.miniature:
            return self.margins
        if self._has_fp8 or self.miniature.quantisation == "compressed-int8":
            return EIGHT_BIT_MARGINS
        return EXPERT_MARGINS if self.miniature.has_experts and rounds else None

    @model_validator(mode="after")
    def _check_cache(self) -> Self:
        if self.cache and not (self.model and self.cache < (self.memory or 0)):
            hint = "State the model, and as 'memory' what it needs with this cache."
            raise invalid("needs a 'model' and a larger 'memory'", hint, "cache")
        return self

    @model_validator(mode="after")
    def _check_miniature(self) -> Self:
        if self.miniature and self.model:
            raise invalid("has both a model and a miniature", "Remove one of them.")
        if self.miniature and not self.reference:
            raise invalid("only the reference can judge a miniature", "Remove it.", "reference")
        if self.miniature and not self.miniature.in_transformers:
            needs_a_checkpoint = {
                "quantisation": self.miniature.quantisation,
                "picture": self.miniature.picture,
                "adapter": self.adapter,
                "parallel": self.parallel != (1,),
            }
            for key in (key for key, is_set in needs_a_checkpoint.items() if is_set):
                problem = f"'{key}' needs a checkpoint, which only transformers can write"
                raise invalid(problem, "Remove it, or 'in_transformers: false'.", "miniature")
        return self


class Scenario(StrictModel):
    format: Literal[1]
    description: str = ""
    needs: Needs = ()
    """Facts of the target, and components of the image. `aiter` is both. `aiter-radeon` is met
    where the image carries AITER for a target without `aiter: true`."""
    first: bool = False
    """Its traffic must be the first that its server sees."""
    any_server: bool = False
    """It suits any chat model and server, so `--endpoint` runs it by default."""
    any_model: bool = True
    """Without it, `smoke IMAGE --model` runs the scenario only if it is named."""
    servers: Annotated[tuple[Server, ...], Field(min_length=1)] = (Server(),)
    traffic: Annotated[tuple[Step, ...], Field(min_length=1)] = ()
    """Miniatures need none, as theirs follows from their shape."""
    counters: Counters = Field(default_factory=dict)
    """By how much each of the server's metrics must rise at least."""
    soak: Soak | None = None
    """Requests that age the server first. The traffic then goes out among more of them."""

    @model_validator(mode="wrap")
    @classmethod
    def _with_traffic(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        scenario = validate(data)
        if scenario.traffic:
            return scenario
        miniatures = [server.miniature for server in scenario.servers if server.miniature]
        if len(miniatures) < len(scenario.servers):
            raise invalid("has no traffic", "Add 'traffic' with a step such as '- chat: Hello'.")
        return validate({"any_model": False, **data, "traffic": usual_traffic(miniatures)})

    @model_validator(mode="after")
    def _check_joins(self) -> Self:
        for number, step in enumerate(self.traffic):
            if not number or not step.joins:
                lead = step
            if step.after_tokens and (step is lead or not lead.stream):
                problem = f"step {number + 1} has 'after_tokens', but no stream to follow"
                raise invalid(problem, "Give the first step of its wave 'stream: true'.", "traffic")
        return self

    def steps_on(self, platform: Platform) -> list[Step]:
        return [step for step in self.traffic if platform in step.only]

    def soaking_for(self, seconds: float | None) -> Self:
        if not self.soak or not seconds:
            return self
        return self.model_copy(update={"soak": self.soak.model_copy(update={"seconds": seconds})})

    def with_offers(self, offers: Collection[str]) -> Self:
        """Without the servers that need more than a target and an image offer."""
        servers = tuple(server for server in self.servers if server.is_offered(offers))
        return self.model_copy(update={"servers": servers})

    def for_release(self, release: str | None) -> Self:
        """Without the servers and steps that are meant for other vLLM releases."""
        servers = tuple(server for server in self.servers if in_range(release, server.vllm))
        if not has_both(release):
            servers = tuple(each.model_copy(update={"runners": ("default",)}) for each in servers)
        traffic = tuple(step for step in self.traffic if in_range(release, step.vllm))
        return self.model_copy(update={"servers": servers, "traffic": traffic})


class PlatformDefaults(StrictModel):
    model: ModelName
    arguments: Arguments = Field(default_factory=dict)
    environment: Environment = Field(default_factory=dict)
    memory: Gibibytes | None = None
    """What a server with the default model needs."""
    cache_arguments: Arguments = Field(default_factory=dict)
    """For a server with a `cache`."""
    miniature_arguments: Arguments = Field(default_factory=dict)
    miniature_environment: Environment = Field(default_factory=dict)
    start_seconds: Seconds
    request_seconds: Seconds


class Defaults(StrictModel):
    format: Literal[1]
    gpu: PlatformDefaults
    cpu: PlatformDefaults
    model_arguments: dict[ModelName, Arguments] = Field(default_factory=dict)
    """Further arguments for every server of a model, so that more scenarios can share one."""
    margins: dict[Literal["float32", "half"], Margins]
    common_forms: Annotated[tuple[Step, ...], Field(min_length=1)]

    def of(self, platform: Platform) -> PlatformDefaults:
        return self.cpu if platform == "cpu" else self.gpu
