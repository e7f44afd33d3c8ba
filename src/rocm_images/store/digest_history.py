"""All that is recorded of one digest: beside the release, in staging and on this machine.

The three only ever gain runs, so the history is their union, and any of them can mend the others.
"""

from collections.abc import Iterable
from contextlib import suppress

from rocm_images.common.parallel import fetched_once
from rocm_images.evidence import history
from rocm_images.evidence.records import (
    BuildRecord,
    DamagedRecordError,
    Record,
    redacted,
    smoke_record_name,
)
from rocm_images.store import kept_runs
from rocm_images.store.kept_runs import KeptRun
from rocm_images.store.protocol import Store
from rocm_images.store.published import PublishedImage, without_lost_evidence
from rocm_images.store.record_folder import RecordFolder


def run_names(targets: Iterable[str]) -> list[str]:
    return ["inspect", *map(smoke_record_name, targets)]


class DigestHistory:
    """Reads each part of the store once, so it holds what its reader had seen by then."""

    def __init__(self, store: Store, digest: str, local: RecordFolder) -> None:
        self._store, self.digest, self._local = store, digest, local
        self._staged: dict[str, list[KeptRun]] = {}

    @fetched_once
    def published(self) -> PublishedImage:
        return without_lost_evidence(self._store, self.digest)

    def _in_staging(self, name: str) -> list[KeptRun]:
        if name not in self._staged:
            self._staged[name] = self._store.staged_runs(self.digest, name)
        return self._staged[name]

    def _shared(self, name: str) -> list[KeptRun]:
        return [*self._in_staging(name), *self.published.runs.get(name, ())]

    def runs(self, name: str) -> list[KeptRun]:
        return kept_runs.merged(self.digest, name, [*self._local.runs(name), *self._shared(name)])

    @fetched_once
    def _shared_build(self) -> Record | None:
        with suppress(DamagedRecordError):
            return self.published.build or self._store.staged_build(self.digest)
        return None

    def record(self, name: str) -> Record | None:
        """The record of that name that counts."""
        if name == "build":
            return self._shared_build or self._local.build()
        return kept_runs.deciding_record(self.runs(name))

    def records(self, targets: Iterable[str]) -> list[Record]:
        """Everything that the gate needs to judge the digest on these targets."""
        found = map(self.record, ["build", *run_names(targets)])
        return [record for record in found if record]

    def standing_failure(self, name: str) -> Record | None:
        runs = self.runs(name)
        if history.standing_failures([kept.run for kept in runs]):
            return kept_runs.deciding_record(runs)
        return None

    def save(self, record: Record, seen: Iterable[KeptRun]) -> None:
        """Keeps the record on this machine first, so that a failed upload loses nothing."""
        record = redacted(record)
        if isinstance(record, BuildRecord):
            self._local.save_build(record)
            self._store.save_record(record)
            return
        kept = kept_runs.new_run(record, seen)
        self._local.add(kept)
        self._store.stage_run(kept)

    def upload(self, targets: Iterable[str]) -> None:
        """Sends to staging what only this machine has."""
        build = self.record("build")
        if build and not self._shared_build:
            self._store.save_record(build)
        for name in run_names(targets):
            for kept in kept_runs.lacking(self.runs(name), self._shared(name)):
                self._store.stage_run(kept)
                self._staged[name].append(kept)

    def unattached(self, targets: Iterable[str]) -> list[KeptRun]:
        """The runs that users of the release repository cannot see."""
        found = []
        for name in run_names(targets):
            found += kept_runs.lacking(self.runs(name), self.published.runs.get(name, ()))
        return found

    def attach(self, targets: Iterable[str]) -> bool:
        """Shows those runs to users, and returns whether there were any."""
        documents = [kept.document() for kept in self.unattached(targets)]
        if documents:
            self._store.attach(self.digest, documents)
            del self.published
        return bool(documents)
