"""From what was observed to a result per scenario."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rocm_images.evidence.records import (
    NO_START,
    REFUSED,
    TOO_LARGE,
    LoggedCause,
    Outcome,
    ReferenceSummary,
    ScenarioResult,
    ServerReport,
    UsedMargins,
    WrongAnswer,
)
from rocm_images.evidence.results import worst
from rocm_images.explain.matching import explain, explain_log
from rocm_images.smoke.job import Job, Run
from rocm_images.smoke.judge import answers as checks
from rocm_images.smoke.judge import proofs, refusals, soak
from rocm_images.smoke.judge.blame import shortcoming_of_host
from rocm_images.smoke.judge.comparison import ReferenceComparison
from rocm_images.smoke.judge.contract import ServerTraits
from rocm_images.smoke.judge.exchanges import AnswerJudge, Judgement
from rocm_images.smoke.judge.metrics import measured_metrics
from rocm_images.smoke.judge.relations import Exchange
from rocm_images.smoke.observed import Ending, Observed
from rocm_images.smoke.scenarios.traffic import SmokeRequest

STOPPED_EARLY = "an earlier scenario failed, and --fail-fast stopped the test"

_LOG_TAIL_LINES = 60
_KEPT_PROBLEMS = 20
_KEPT_CHARACTERS = 2000
_KEPT_REFUSAL = 300
# One pass with rounding is enough for a mean over many positions, but not for one position.
_PASSES_FOR_A_TOKEN = 6


@dataclass
class RunResult:
    """One scenario on one server."""

    name: str
    job: Job
    answers: int = 0
    seconds: float = 0
    problems: list[str] = field(default_factory=list)
    untested: str = ""
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """The fields of `report` that judging has set."""
    longest_prompt: int = 0

    def add_details(self, found: ServerReport) -> None:
        self.details |= found.stored()

    @property
    def report(self) -> ServerReport:
        return ServerReport(**self.job.setup.described(), status=self.status, **self.details)

    @property
    def status(self) -> Outcome:
        if self.problems:
            return Outcome.FAILED
        if self.untested or not self.answers:
            return Outcome.NOT_TESTED
        return Outcome.PASSED


def _label(run: Run, request: SmokeRequest) -> str:
    number, planned = request.id - run.requests[0].id + 1, sum(not r.is_spare for r in run.requests)
    label = f"answer {number} of {planned}"
    if request.is_spare:
        label = f"spare answer {number - planned}"
    if run.has_common_forms:
        label += " to the common forms"
    if request.form:
        return f"{label} ({request.form})"
    return label


def _exchanges(run: Run, seen: Observed) -> list[Exchange]:
    return [
        (request, seen.answers[request.id])
        for request in run.requests
        if request.id in seen.answers
    ]


def _server_traits(job: Job, seen: Observed) -> ServerTraits:
    is_vllm = any(answer.token_ids for answer in seen.answers.values())
    limit = str(job.setup.arguments.get("max-model-len", ""))
    if limit in ("-1", "auto") and seen.start:  # vLLM has fitted it to the cache.
        return ServerTraits(is_vllm, seen.start.max_model_len or None)
    return ServerTraits(is_vllm, int(limit) if limit.isdecimal() else None)


def _judgements(
    job: Job, run: Run, seen: Observed, *, hopeful: bool = False
) -> tuple[list[Judgement], ReferenceComparison]:
    sent = _exchanges(run, seen)
    judge = AnswerJudge(run, sent, seen, _server_traits(job, seen), hopeful=hopeful)
    return [judge.judge(*exchange) for exchange in sent], judge.comparison


def _account_for_whims(run: Run, judged: Sequence[Judgement], result: RunResult) -> None:
    whims = [each for each in judged if each.whim]
    if not whims:
        return
    shown = next((each for each in whims if not each.is_proved), whims[0])
    example = f"{_label(run, shown.request)} {shown.whim}"
    if shown.is_proved and not proofs.is_mostly_whims(judged):
        result.notes.append(f"the reference agrees with {len(whims)} unexpected answers: {example}")
    else:
        result.untested = f"the model itself does not give the text that the test needs: {example}"


def _judge_answers(
    run: Run, sent: list[Exchange], seen: Observed, result: RunResult, *, hopeful: bool
) -> None:
    judged, comparison = _judgements(result.job, run, seen, hopeful=hopeful)
    wrong = []
    for each in judged:
        if each.problems:
            result.problems += (f"{_label(run, each.request)} {text}" for text in each.problems)
            prompt, text = each.request.prompt[-_KEPT_CHARACTERS:], each.answer.text
            wrong.append(WrongAnswer(prompt=prompt, text=text[:_KEPT_CHARACTERS]))
    result.problems += comparison.overall_problems()
    if not result.problems:
        _account_for_whims(run, judged, result)
    summary = ReferenceSummary(**comparison.summary()) if comparison.answers else None
    result.add_details(ServerReport(reference=summary))
    if usual := run.usual_margins:
        used = UsedMargins(**dict(run.margins), usual_token=usual.token, usual_mean=usual.mean)
        result.add_details(ServerReport(margins=used))
    if metrics := list(measured_metrics(result.job, run, sent, seen.machine)):
        result.add_details(ServerReport(figures=metrics))
    result.longest_prompt = max((answer.prompt_length for _, answer in sent), default=0)
    if wrong:
        result.add_details(ServerReport(wrong_answers=wrong[:_KEPT_PROBLEMS]))


def _why_unscored(seen: Observed) -> str:
    if seen.no_reference:
        return seen.no_reference
    if seen.stopped_early or not seen.done:
        return "the run was cut short"
    return "the server returned no token ids"


def _account_for_reference(
    run: Run, sent: list[Exchange], seen: Observed, result: RunResult
) -> None:
    good = [(request, answer) for request, answer in sent if request.is_scored and not answer.error]
    unscored = [answer for request, answer in good if request.id not in seen.scores]
    if not any(request.is_scored for request in run.requests):
        return
    if result.job.setup.is_its_own_reference:
        result.notes.append("the reference was this image's own vLLM, on its plainest path")
    if not run.server.reference:
        result.notes.append("the reference did not run: the scenario turns it off")
    elif unscored:
        reason = _why_unscored(seen)
        part = "" if len(unscored) == len(good) else f" on {len(unscored)} answers"
        result.notes.append(f"the reference did not run{part}: {reason}")
        if not seen.reference_unsuitable:
            result.add_details(ServerReport(reference_missed=reason))
        # An image must not pass more easily because its own transformers is broken.
        broke = seen.reference_broke and result.job.platform != "endpoint"
        if broke or seen.stopped_early or not seen.done:
            result.untested = f"the reference did not finish: {seen.lost or reason}"
    if good and not any(answer.logprobs for _, answer in good):
        result.notes.append("the server returned no log-probabilities")


def _judge_proof(run: Run, ending: Ending, seen: Observed, result: RunResult) -> None:
    missing = list(proofs.missing_situations(run, ending, seen))
    if result.job.platform == "endpoint":
        result.notes += [*proofs.counter_shortfalls(run, ending), *missing]
    else:
        result.problems += proofs.counter_shortfalls(run, ending)
        result.untested = result.untested or next(iter(missing), "")
    result.problems += proofs.missing_log_lines(run, seen)
    if result.problems:
        result.add_details(ServerReport(only_proof_missing=True))


def _judge_soak(run: Run, ending: Ending, result: RunResult) -> None:
    if run.scenario.soak and ending.soaked:
        result.problems += soak.soak_problems(run.scenario.soak, ending.soaked)
        result.untested = result.untested or soak.why_unmeasured(ending.soaked)
        result.answers += ending.soaked.requests
        if ending.soaked.slowdown is None:
            result.notes.append(soak.NO_PACE)


def _loss(seen: Observed) -> str:
    """Says how the server was lost."""
    text = seen.lost or "the test program ended early"
    if seen.fatal:
        text = f"{seen.fatal.summary.rstrip('.')}: {checks.quote(seen.fatal.text, 240)}"
    if not seen.start:
        text = NO_START + text
    root_error = None if seen.hung else explain(["\n".join(seen.log)]).root_error
    if root_error:
        text += f" ({root_error.text[:300]})"
    return text


def _was_lost_in(index: int, seen: Observed) -> bool:
    """Whether the server's loss is this run's failure. A failed start is every run's."""
    if seen.fatal and seen.fatal_run in (-1, index):
        return True
    return index not in seen.endings and (not seen.start or index == max(seen.current, 0))


def _log_details(log: Sequence[str]) -> ServerReport:
    findings = explain_log("\n".join(log))
    return ServerReport(
        log_tail="\n".join(log[-_LOG_TAIL_LINES:]),
        findings=[LoggedCause(cause=f.cause, summary=f.summary, advice=f.advice) for f in findings],
    )


def _unsupported(job: Job, seen: Observed) -> tuple[str, str] | None:
    """How a capability's server cannot be had here, through no fault of the image, and why."""
    if seen.too_large:
        return TOO_LARGE, seen.untestable
    if refusal := refusals.clean_refusal(seen):
        return REFUSED, f"vLLM refuses it: {refusal[:_KEPT_REFUSAL]}"
    # A server that got the memory which its scenario states has to fit in it.
    if job.platform == "gpu" and not job.memory and (shortage := refusals.lack_of_room(seen)):
        return TOO_LARGE, f"the card cannot hold it: {shortage[:_KEPT_REFUSAL]}"
    return None


def judge_run(job: Job, index: int, seen: Observed, *, hopeful: bool = False) -> RunResult:
    run = job.runs[index]
    if job.optional and (found := _unsupported(job, seen)):
        return RunResult(run.name, job, untested=found[1], details={"unsupported": found[0]})
    obstacle = seen.untestable or shortcoming_of_host(seen)
    if obstacle:
        return RunResult(run.name, job, untested=obstacle)
    if seen.stopped_early and index not in seen.endings:
        return RunResult(run.name, job, untested=STOPPED_EARLY)
    sent = _exchanges(run, seen)
    ending = seen.endings.get(index)
    seconds = ending.seconds if ending else sum(answer.seconds for _, answer in sent)
    result = RunResult(run.name, job, len(sent), seconds)
    if seen.start and seen.start.is_first:
        result.add_details(ServerReport(first_start=round(seen.start.seconds, 1)))
    if _was_lost_in(index, seen):
        result.problems.append(_loss(seen))
        result.add_details(ServerReport(stacks=seen.stacks))
    elif not ending:
        result.untested = f"the server was lost during {job.runs[max(seen.current, 0)].name}"
        return result
    elif unanswered := sum(r.id not in seen.answers and not r.is_spare for r in run.requests):
        result.problems.append(f"{unanswered} requests went unanswered")
    _judge_answers(run, sent, seen, result, hopeful=hopeful)
    if ending:
        result.problems += proofs.hang_up_problems(sent, ending)
        _judge_soak(run, ending, result)
    if ending and not result.problems:
        _judge_proof(run, ending, seen, result)
    _account_for_reference(run, sent, seen, result)
    if result.problems and seen.log:
        result.add_details(_log_details(list(seen.log)))
    return result


def has_failed(job: Job, index: int, seen: Observed) -> bool:
    """Whether a run has gone so wrong that the reference cannot make a pass of it."""
    if judge_run(job, index, seen, hopeful=True).problems:
        return True
    return proofs.is_mostly_whims(_judgements(job, job.runs[index], seen, hopeful=True)[0])


def open_questions(job: Job, index: int, seen: Observed) -> dict[int, int]:
    """The answers that could yet clear a failed run, each with the rounded passes that it needs.

    The reference has either not seen them, or not measured what rounding does to them.
    """
    run = job.runs[index]
    judged, comparison = _judgements(job, run, seen)
    wrong = [each.request.id for each in judged if each.problems]
    is_mean_off = any(comparison.overall_problems())
    if not (wrong or is_mean_off) or judge_run(job, index, seen, hopeful=True).problems:
        return {}
    scored = [request.id for request in run.requests if request.id in seen.scores]
    questions = dict.fromkeys(scored if is_mean_off else (), 1)
    return questions | {n: _PASSES_FOR_A_TOKEN if n in scored and run.rounds else 0 for n in wrong}


def judge_job(job: Job, seen: Observed, *, hopeful: bool = False) -> list[RunResult]:
    """`hopeful` gives the best that the reference could yet make of each run."""
    return [judge_run(job, index, seen, hopeful=hopeful) for index in range(len(job.runs))]


def _is_unsupported(servers: Sequence[ServerReport]) -> bool:
    """Whether some cannot be had here, and all others passed in full."""
    others = [each for each in servers if not each.unsupported]
    have_passed = all(e.status == Outcome.PASSED and not e.reference_missed for e in others)
    return have_passed and len(others) < len(servers)


def scenario_result(name: str, runs: Sequence[RunResult]) -> ScenarioResult:
    """Joins a scenario's runs. It passes only if it passed on each of its servers."""
    problems: list[str] = []
    notes: list[str] = []
    several = any(run.job.setup != runs[0].job.setup for run in runs)
    # The first note is given as the reason for a result that is no pass.
    for run in sorted(runs, key=lambda run: (not run.untested, "unsupported" in run.details)):
        where = f"{run.job.setup.label}: " if several else ""
        problems += (where + text for text in run.problems)
        notes += (where + text for text in [run.untested, *run.notes] if text)
    if len(problems) > _KEPT_PROBLEMS:
        problems[_KEPT_PROBLEMS:] = [f"and {len(problems) - _KEPT_PROBLEMS} more"]
    in_image = (r for r in runs if r.job.platform != "endpoint" and r.job.setup.split == "tensor")
    sizes = {run.job.setup.parallel for run in in_image if run.status == Outcome.PASSED}
    reports = [run.report for run in runs]
    details = {"parallel_sizes": sorted(sizes), "servers": [each.stored() for each in reports]}
    return ScenarioResult(
        name=name,
        status=worst(run.status for run in runs),
        answers=sum(run.answers for run in runs),
        seconds=round(sum(run.seconds for run in runs), 1),
        problems=tuple(problems),
        notes=tuple(dict.fromkeys(notes)),
        details=details | ({"unsupported": True} if _is_unsupported(reports) else {}),
    )
