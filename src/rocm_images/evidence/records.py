"""What each stage found out about one digest. Records are versioned JSON."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rocm_images.common.errors import InputError
from rocm_images.common.redaction import redact_data


def _is_empty(value: object) -> bool:
    return not value


class Entry(BaseModel):
    # Unknown keys are kept, so that a record from a later version survives being copied.
    model_config = ConfigDict(frozen=True, extra="allow")


class _Record(Entry):
    format: Literal[1] = 1
    digest: str
    finished: AwareDatetime


class Material(Entry):
    """Something that a build was made from."""

    name: str
    uri: str = ""
    digest: dict[str, str] = {}


class BuildRecord(_Record):
    kind: Literal["build"] = "build"
    id: str
    key: str
    started: AwareDatetime
    inputs: dict[str, str] = {}
    materials: tuple[Material, ...] = ()

    @property
    def name(self) -> str:
        return self.kind


class CheckStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_APPLICABLE = "not-applicable"


class Check(Entry):
    name: str
    status: CheckStatus
    detail: str = ""


class Package(Entry):
    ecosystem: Literal["pypi", "deb", "conda"]
    name: str
    version: str
    source: str = Field("", exclude_if=_is_empty)
    """A Debian package's `Source` field, under which advisories name it."""


class InspectRecord(_Record):
    kind: Literal["inspect"] = "inspect"
    gfx: tuple[str, ...]
    """The targets that device code was found for."""
    checks: tuple[Check, ...]
    packages: tuple[Package, ...] = ()
    checks_revision: int = 1
    system: str = Field("", exclude_if=_is_empty)
    """The distribution and its release, as in `debian-13`."""
    architectures: tuple[str, ...] = Field((), exclude_if=_is_empty)
    """The model architectures whose modules import."""
    model_types: tuple[str, ...] = Field((), exclude_if=_is_empty)
    """Those whose config.json it can read without running the checkpoint's own code."""
    aiter_folder: str = Field("", exclude_if=_is_empty)

    @property
    def name(self) -> str:
        return self.kind


class Outcome(StrEnum):
    """What a test or the gate found. Only the image's own fault is `failed`."""

    PASSED = "passed"
    FAILED = "failed"
    NOT_TESTED = "not-tested"


class ReferenceSummary(Entry):
    """How far a server's answers were from the reference, in nats."""

    answers: int = 0
    tokens: int = 0
    largest_gap: float = 0
    largest_difference: float = 0
    mean_difference: float = 0


class WrongAnswer(Entry):
    prompt: str
    text: str


class LoggedCause(Entry):
    cause: str
    summary: str
    advice: str


class Metric(Entry):
    """A number that a scenario's program measured, and how it may compare with a released one."""

    name: str
    value: float
    """The best of `values`, since noise only ever slows a server down."""
    values: list[float] = []
    method: str = ""
    """A hash of the program, the model and the server's arguments."""
    host: str = ""
    """For a metric that holds on one machine only, a hash that tells the machine."""
    least_ratio: float | None = None
    most_ratio: float | None = None


class UsedMargins(Entry):
    """The margins that judged a server's answers, and those that the tool ships for it."""

    token: float
    mean: float
    usual_token: float
    usual_mean: float

    @property
    def are_wider(self) -> bool:
        return self.token > self.usual_token or self.mean > self.usual_mean


class ServedMiniature(Entry):
    """A model's real shape with few layers and seeded weights."""

    of: str
    """The real model, such as `Qwen/Qwen3-30B-A3B`."""
    architecture: str
    """As in the `architectures` of its config.json."""
    quantisation: str = ""
    """`fp8`, `fp8-block`, `awq`, `gptq` or `mxfp4`."""
    narrow: bool = False
    """Its widths are not the real ones."""
    plainest_path: bool = False
    """transformers lacks it, so it was compared with the same image's plainest path."""


REFUSED, TOO_LARGE = "refused", "too-large"
NO_START = "the server did not start: "


class ServerReport(Entry):
    """One scenario on one server. A field that was not set is left out of the record."""

    model: str = ""
    miniature: ServedMiniature | None = None
    arguments: list[str] = []
    environment: dict[str, str] = {}
    status: Outcome = Outcome.NOT_TESTED
    unsupported: str = ""
    """For a capability: `refused` by vLLM at its start, or `too-large` for the card."""
    first_start: float = 0
    """The seconds that it took to start, if it was a test's first and so had nothing cached."""
    stacks: str = ""
    reference: ReferenceSummary | None = None
    reference_missed: str = ""
    """Why the reference did not score answers that it was due to."""
    margins: UsedMargins | None = None
    figures: list[Metric] = []
    wrong_answers: list[WrongAnswer] = []
    only_proof_missing: bool = False
    """The answers were right, but nothing showed that the feature under test came into play."""
    log_tail: str = ""
    findings: list[LoggedCause] = []

    @property
    def parallel_size(self) -> int:
        sizes = (each.removeprefix("--tensor-parallel-size=") for each in self.arguments)
        return next((int(size) for size in sizes if size.isdecimal()), 1)

    @property
    def subject(self) -> tuple[str, ServedMiniature | None, int]:
        """Tells it from the scenario's other servers, whatever arguments a release needs."""
        return self.model, self.miniature, self.parallel_size

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


_SERVERS = TypeAdapter(list[ServerReport])


class ScenarioResult(Entry):
    name: str
    digest: str = ""
    """The project's digest of the scenario as it ran."""
    status: Outcome
    answers: int = 0
    """How many answers were judged."""
    seconds: float = 0
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = {}
    """Stored loosely, so that later versions can add to it. The properties below read it."""

    @property
    def content_hash(self) -> str:
        """A hash of what the project made the scenario send and expect. Empty if it is unknown."""
        return str(self.details.get("meaning", ""))

    @property
    def is_unsupported(self) -> bool:
        """Whether a capability showed all that it can here: what did not pass cannot be served."""
        return self.status == Outcome.NOT_TESTED and self.details.get("unsupported") is True

    @property
    def label(self) -> str:
        """Its status for people."""
        if not self.is_unsupported:
            return self.status
        has_passes = any(server.status == Outcome.PASSED for server in self.servers)
        return "partly unsupported" if has_passes else "unsupported"

    @property
    def servers(self) -> list[ServerReport]:
        """What happened on each server. Empty if a later version wrote it in another form."""
        try:
            return _SERVERS.validate_python(self.details.get("servers", []))
        except ValidationError:
            return []

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(server.model for server in self.servers))

    @property
    def metrics(self) -> list[Metric]:
        return [metric for server in self.servers for metric in server.figures]

    @property
    def parallel_sizes(self) -> list[int]:
        """The tensor parallel sizes at which it passed. Empty at an endpoint."""
        return self._sizes("parallel_sizes")

    @property
    def skipped_sizes(self) -> list[int]:
        """Those for which the host had too few GPUs."""
        return self._sizes("skipped_sizes")

    def _sizes(self, key: str) -> list[int]:
        listed = self.details.get(key)
        if not isinstance(listed, list):
            return []
        return [size for size in listed if type(size) is int]


class PatchCoverage(StrEnum):
    """Whether a line that a patch changed was seen to run."""

    EXERCISED = "exercised"
    NOT_EXERCISED = "not-exercised"
    NOT_MEASURABLE = "not-measurable"


class PatchResult(Entry):
    name: str
    state: PatchCoverage
    scenarios: tuple[str, ...] = ()
    """The scenarios during which a changed line ran."""
    lines: dict[str, list[int]] = {}


class TestHost(Entry):
    __test__ = False

    product: str = ""
    count: int = 0
    compute_partition: str | None = None
    memory_partition: str | None = None
    kernel: str = ""
    driver: str | None = None


class Coverage(Entry):
    """What the scenarios that passed did and did not put to the test."""

    models: tuple[str, ...] = ()
    request_fields: tuple[str, ...] = ()
    longest_prompt: int = 0
    most_at_once: int = 0
    left_out: tuple[str, ...] = ()


class SmokeTimes(Entry):
    """Where a test's time went, in seconds. Servers that ran side by side each count in full."""

    held: float = 0
    """From taking a server's cards to giving them back."""
    starts: float = 0
    traffic: float = 0
    reference: float = 0
    """How long the test waited for the reference. It also scores while servers run."""
    reused_scores: int = 0
    """How many scores the reference had given before."""


class SmokeRecord(_Record):
    kind: Literal["smoke"] = "smoke"
    target: str
    """The gfx that the container reported, or `cpu`."""
    verdict: Outcome
    reason: str = ""
    scenarios: tuple[ScenarioResult, ...]
    patches: tuple[PatchResult, ...] = ()
    host: TestHost = TestHost()
    # Left out where empty, so that an older record is written back byte for byte.
    capabilities: tuple[ScenarioResult, ...] = Field((), exclude_if=_is_empty)
    """Scenarios that may be unsupported. Of their results, only a failure changes the verdict."""
    coverage: Coverage | None = Field(None, exclude_if=_is_empty)
    times: SmokeTimes | None = Field(None, exclude_if=_is_empty)
    functions: dict[str, str] = Field({}, exclude_if=_is_empty)
    """By scenario, the functions that it was the first to run, as `functions.pack` writes them."""
    tested_by: str = Field("", exclude_if=_is_empty)
    """The volunteer whose result the maintainer accepted. Empty for the project's own."""

    @property
    def results(self) -> dict[str, ScenarioResult]:
        """The scenarios and the capabilities, by name."""
        return {result.name: result for result in (*self.scenarios, *self.capabilities)}

    @property
    def name(self) -> str:
        return smoke_record_name(self.target)


RunRecord = InspectRecord | SmokeRecord
Record = BuildRecord | InspectRecord | SmokeRecord

_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])


def smoke_record_name(target: str) -> str:
    return f"smoke-{target}"


def dump_record(record: Record) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"


def redacted(record: Record) -> Record:
    """The record with its secrets hidden, since it will be published."""
    return _RECORD.validate_python(redact_data(record.model_dump(mode="json")))


class DamagedRecordError(InputError):
    """A record that no version can have written. Its stage can be run again."""


def parse_record(content: bytes, source: str) -> Record:
    """Reads a record of any kind. `source` says in an error where it came from."""
    try:
        return _RECORD.validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        problem = f"{source}: not a record that this version can read ({where}: {first['msg']})"
        if first["loc"][1:] == ("format",):
            raise InputError(problem, "A later version wrote it. Upgrade this one.") from error
        raise DamagedRecordError(problem, "Run that stage again.") from error
