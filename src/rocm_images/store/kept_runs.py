"""A run together with the way to its record, wherever that is kept."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from rocm_images.common.errors import InputError
from rocm_images.common.parallel import fetched_once
from rocm_images.evidence import attachments, history
from rocm_images.evidence.attachments import Attachment
from rocm_images.evidence.history import HistoryEntry, RunRecord
from rocm_images.evidence.records import BuildRecord, DamagedRecordError, dump_record, parse_record


@dataclass(frozen=True)
class KeptRun:
    run: HistoryEntry
    read: Callable[[], bytes]
    source: str = ""
    """Where it is kept, for an error to name."""

    @fetched_once
    def record(self) -> RunRecord | None:
        """None if the record is not about the run's digest."""
        record = parse_record(self.read(), self.source)
        if isinstance(record, BuildRecord) or record.digest != self.run.digest:
            return None
        return record

    def document(self, more_annotations: Mapping[str, str] | None = None) -> Attachment:
        run = self.run
        media_type = attachments.media_type(run.name.partition("-")[0])
        about = {attachments.RUN: run.model_dump_json(), **(more_annotations or {})}
        return Attachment(run.name, media_type, self.read(), run.finished, about)


def new_run(record: RunRecord, seen: Iterable[KeptRun]) -> KeptRun:
    content = dump_record(record)
    return KeptRun(history.next_run(record, content, [kept.run for kept in seen]), lambda: content)


def unnumbered(content: bytes, source: str) -> list[KeptRun]:
    """The run of a record that was stored without one. A damaged record gives none."""
    try:
        record = parse_record(content, source)
    except DamagedRecordError:
        return []
    if isinstance(record, BuildRecord):
        return []
    return [KeptRun(history.unnumbered_run(record, content), lambda: content, source)]


def annotated(
    annotations: Mapping[str, str], read: Callable[[], bytes], source: str
) -> list[KeptRun]:
    """The run of a stored document. Its content is read only if its annotations do not tell."""
    if attachments.RUN not in annotations:
        return unnumbered(read(), source)
    try:
        run = HistoryEntry.model_validate_json(annotations[attachments.RUN])
    except ValidationError as error:
        raise unreadable(source) from error
    return [KeptRun(run, read, source)]


def unreadable(source: str) -> InputError:
    problem = f"{source}: not a history that this version can read"
    return InputError(problem, "Upgrade vllm-rocm-images.")


def _knowledge(run: HistoryEntry) -> tuple[int, int]:
    return run.number, len(run.failures_seen)


def merged(digest: str, name: str, copies: Iterable[KeptRun]) -> list[KeptRun]:
    """One copy of each run of that digest and name, in order.

    Of two copies, the one that says more of its place is kept, and otherwise the first.
    """
    best: dict[str, KeptRun] = {}
    for kept in copies:
        run = kept.run
        if (run.digest, run.name) != (digest, name):
            continue
        if run.id not in best or _knowledge(run) > _knowledge(best[run.id].run):
            best[run.id] = kept
    return [best[run.id] for run in history.in_order(kept.run for kept in best.values())]


def lacking(runs: Iterable[KeptRun], held: Iterable[KeptRun]) -> list[KeptRun]:
    known = [kept.run for kept in held]
    return [kept for kept in runs if kept.run not in known]


def deciding(runs: Collection[KeptRun]) -> KeptRun | None:
    chosen = history.deciding_run([kept.run for kept in runs])
    return next((kept for kept in runs if kept.run is chosen), None)


def deciding_record(runs: Collection[KeptRun]) -> RunRecord | None:
    kept = deciding(runs)
    return kept.record if kept else None
