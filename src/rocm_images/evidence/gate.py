"""The gate: a pure function from a planned image and its records to a verdict."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rocm_images.evidence.records import BuildRecord, InspectRecord, Outcome, Record, SmokeRecord
from rocm_images.plan import revisions
from rocm_images.plan.image import Candidate, Image

# An inspection that lacks one of these proves too little, whatever else it passed.
ESSENTIAL_CHECKS = ("extensions", "versions", "patches")
ESSENTIAL_GPU_CHECKS = ("device-code", "device-libraries", "rocm-torch")

Objection = tuple[Outcome, str]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reasons: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


def _verdict(objections: Iterable[Objection]) -> Verdict:
    ordered = sorted(objections, key=lambda objection: objection[0] != "failed")
    return Verdict(ordered[0][0] if ordered else "passed", tuple(text for _, text in ordered))


def _build_objections(image: Candidate, records: Sequence[Record]) -> Iterator[Objection]:
    if not any(isinstance(r, BuildRecord) and r.key == image.key for r in records):
        yield "not-tested", f"no record shows that this digest was built as {image.tag}"


def essential_checks(image: Candidate) -> list[str]:
    names = [*ESSENTIAL_CHECKS]
    if image.gfx:
        names += ESSENTIAL_GPU_CHECKS
    # A hotfix is as complete as its base, which may have no list of its files.
    if isinstance(image, Image):
        names += ["package-files", "architectures"]
        if image.gfx:
            names.append("triton")
    if image.carried_components:
        names.append("components")
    return names


def _inspect_objections(image: Candidate, records: Sequence[Record]) -> Iterator[Objection]:
    inspections = [record for record in records if isinstance(record, InspectRecord)]
    if not inspections:
        yield "not-tested", "not inspected"
    for record in inspections:
        if record.checks_revision < revisions.CHECKS:
            yield "not-tested", "inspect: the checks have changed since they ran"
        statuses: defaultdict[str, set[str]] = defaultdict(set)
        for check in record.checks:
            statuses[check.name].add(check.status)
            if check.status == "failed":
                yield "failed", f"inspect: {check.name}: {check.detail}"
        for name in essential_checks(image):
            if not statuses[name] or "not-applicable" in statuses[name]:
                yield "not-tested", f"inspect: the check '{name}' did not run"
        if "passed" in statuses["device-code"] and (missing := {*image.gfx} - {*record.gfx}):
            yield "failed", f"inspect: no device code for {', '.join(sorted(missing))}"


def _scenario_objections(image: Candidate, record: SmokeRecord) -> Iterator[Objection]:
    failed = [result for result in record.scenarios if result.status == "failed"]
    for failure in failed:
        yield "failed", f"{failure.name}: {failure.problems[0] if failure.problems else 'failed'}"
    if record.verdict != "passed" and not failed:
        yield record.verdict, record.reason or record.verdict
    for name, digest in image.required.get(record.target, {}).items():
        results = [result for result in record.scenarios if result.name == name]
        passed = [result for result in results if result.status == "passed"]
        if not results or any(result.status == "not-tested" for result in results):
            yield "not-tested", f"{name} did not run"
        elif any(not digest or result.digest != digest for result in passed):
            yield "not-tested", f"{name} has changed since it ran"
        elif any(result.answers < 1 for result in passed):
            yield "not-tested", f"{name} judged no answer"


def _patch_objections(image: Candidate, record: SmokeRecord) -> Iterator[Objection]:
    passed = {result.name for result in record.scenarios if result.status == "passed"}
    for patch in image.patches:
        if patch.scenario not in passed or record.target not in image.patch_targets[patch.name]:
            continue
        results = [result for result in record.patches if result.name == patch.name]
        if not results:
            yield "not-tested", f"nothing shows whether the patch {patch.name} ran"
        elif any(
            result.state == "not-exercised"
            or (result.state == "exercised" and patch.scenario not in result.scenarios)
            for result in results
        ):
            yield "failed", f"{patch.scenario} passed without reaching the patch {patch.name}"


def _smoke_objections(
    image: Candidate, target: str, records: Sequence[Record]
) -> Iterator[Objection]:
    runs = [r for r in records if isinstance(r, SmokeRecord) and r.target == target]
    if not runs or not image.required.get(target):
        yield "not-tested", f"not tested on {target}"
    for record in runs:
        for outcome, text in (
            *_scenario_objections(image, record),
            *_patch_objections(image, record),
        ):
            yield outcome, f"{target}: {text}"


def _about(digest: str, records: Iterable[Record]) -> list[Record]:
    return [record for record in records if digest and record.digest == digest]


def judge_inspection(image: Candidate, digest: str, records: Iterable[Record]) -> Verdict:
    """Whether the digest is this image and passed the checks that need no GPU."""
    own = _about(digest, records)
    return _verdict([*_build_objections(image, own), *_inspect_objections(image, own)])


def judge_smoke(image: Candidate, digest: str, target: str, records: Iterable[Record]) -> Verdict:
    """Whether the digest answered correctly on one of the image's targets."""
    return _verdict(_smoke_objections(image, target, _about(digest, records)))


def judge(image: Candidate, digest: str, records: Iterable[Record]) -> Verdict:
    """Whether the digest may get release tags. Missing, empty or foreign results never pass."""
    own = _about(digest, records)
    smoke = (o for target in image.test_targets for o in _smoke_objections(image, target, own))
    return _verdict([*_build_objections(image, own), *_inspect_objections(image, own), *smoke])
