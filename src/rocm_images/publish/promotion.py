"""The order of a publication: gate, content, evidence, signature, immutable tag, aliases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from rocm_images.common.errors import CheckFailedError
from rocm_images.common.progress import Progress
from rocm_images.evidence import gate, regressions
from rocm_images.evidence.records import Record, smoke_record_name
from rocm_images.evidence.releases import ReleaseRecord, Withdrawal
from rocm_images.plan.image import Candidate
from rocm_images.publish import attach
from rocm_images.publish.aliases import Aliases, AliasMove
from rocm_images.publish.signing import Signer
from rocm_images.publish.succession import Chooser
from rocm_images.publish.tag_agreement import agree_on_digest
from rocm_images.store.digest_history import DigestHistory
from rocm_images.store.protocol import Store
from rocm_images.store.published import PublishedImage
from rocm_images.store.workspace import Workspace


class PublishedAs(StrEnum):
    PUBLISHED = "published"
    UNTESTED = "untested"


@dataclass(frozen=True)
class Publication:
    status: PublishedAs
    tags: tuple[str, ...]
    """All that now point at the digest, the immutable one first."""
    changed: bool
    notes: tuple[str, ...] = ()
    refusal: CheckFailedError | None = None
    """Why the image does not hold its id, although it passed."""
    records: Sequence[Record] = field(default=(), compare=False, repr=False)
    """Those that the gate judged."""


def published_digest(workspace: Workspace, image: Candidate) -> str | None:
    """The digest that holds the image's immutable tag. No other can ever be published as it."""
    return workspace.store.released(image.tag)


def withdrawal(workspace: Workspace, digest: str) -> Withdrawal | None:
    return PublishedImage(workspace.store, digest).withdrawal


def _outweighed_failures(history: DigestHistory, image: Candidate) -> Iterator[str]:
    for target in image.test_targets:
        failures = [kept.run for kept in history.runs(smoke_record_name(target)) if kept.run.failed]
        if failures:
            yield (
                f"an earlier run on {target} failed ({failures[-1].finished:%Y-%m-%d %H:%M %Z}), "
                "so the fault may be one that comes and goes"
            )


def _refuse_withdrawn(image: Candidate, published: PublishedImage) -> None:
    withdrawn = published.withdrawal
    if withdrawn:
        raise CheckFailedError(
            f"{image.id} ({published.digest}) was withdrawn on {withdrawn.time:%Y-%m-%d}: "
            f"{withdrawn.reason}",
            "A withdrawal is final. Fix the cause: a new patch, pin or recipe gives a new key.",
        )


def taken_error(store: Store, tag: str, holder: str, digest: str) -> CheckFailedError:
    return CheckFailedError(
        f"{store.releases}:{tag} already points at {holder} and is never overwritten, "
        f"so {digest} is not published",
        "Both were built from the same inputs: keep the published one. To ship another build, "
        "change an input, such as the lock, so that it gets a new key.",
    )


def _take_tag(store: Store, tag: str, digest: str, *, passed: bool) -> None:
    winner = digest
    if passed:
        winner = agree_on_digest(store, tag, digest)
    holder = store.released(tag)
    if holder is None:
        # Every publisher writes the winner, so one that dies here holds up no other.
        store.release(winner, tag)
        holder = winner
    if holder != digest:
        raise taken_error(store, tag, holder, digest)


def admit(
    image: Candidate, history: DigestHistory, records: Sequence[Record], *, allow_untested: bool
) -> gate.Verdict:
    """Asks the gate, with what the registry knows against the digest. It writes nothing."""

    def failure_on(target: str) -> Record | None:
        return history.standing_failure(smoke_record_name(target))

    _refuse_withdrawn(image, history.published)
    return gate.admit(image, history.digest, records, failure_on, allow_untested=allow_untested)


def show_results(image: Candidate, history: DigestHistory) -> bool:
    """Attaches the new runs of a digest that users can already pull, whatever their outcome."""
    published = history.published
    if not history.unattached(image.test_targets):
        return False
    if not published.attached and published.store.released(image.tag) != history.digest:
        return False
    return history.attach(image.test_targets)


@dataclass
class _Publisher:
    workspace: Workspace
    image: Candidate
    history: DigestHistory
    records: Sequence[Record]
    chooser: Chooser
    progress: Progress
    changed: bool = False
    notes: list[str] = field(default_factory=list)
    refusal: CheckFailedError | None = None

    def choose(self, release: ReleaseRecord) -> ReleaseRecord:
        """Puts the release after the other builds of its id, unless one may keep the aliases."""
        image, aliases = self.image, Aliases(self.workspace)
        holders = {alias: aliases.holder(alias) for alias in image.aliases}
        for alias, held_by in holders.items():
            self.chooser.check_line(image, alias, held_by)
        holder = holders.get(image.own_alias)
        if holder and holder.digest != release.digest:
            self.refusal = self.chooser.refusal(image, holder)
        if self.refusal:
            return release
        release = self.chooser.chosen(release, aliases.next_turn(image.own_alias))
        displaced = aliases.displaced_by(release)
        runs = {alias: held.smoke for alias, held in displaced.items()}
        self.notes += regressions.admit_over(image, self.records, runs)
        for alias, held in displaced.items():
            self.notes += self.chooser.losses(image, alias, held)
        return release

    def complete(self, release: ReleaseRecord | None) -> None:
        """Gives the release repository the image and all its evidence."""
        image, history, store = self.image, self.history, self.workspace.store
        facts = attach.checked_facts(history.published, image)
        self.progress.status(f"promoting to {store.releases}")
        store.promote(history.digest)
        self.progress.status("attaching evidence")
        history.attach(image.test_targets)
        attach.attach_missing(history.published, image, facts, self.records, release)
        self.changed = True

    def _offer(self, release: ReleaseRecord) -> list[AliasMove]:
        aliases = Aliases(self.workspace)
        moves = [aliases.offer(alias, release) for alias in self.image.aliases]
        self.changed |= any(move.moved for move in moves)
        return moves

    def _lacks_its_id(self, moves: Sequence[AliasMove]) -> bool:
        identifier, digest = self.image.own_alias, self.history.digest
        return any(move.alias == identifier and move.after != digest for move in moves)

    def take_aliases(self, release: ReleaseRecord) -> list[AliasMove]:
        if self.refusal:
            return []
        moves = self._offer(release)
        if self._lacks_its_id(moves):
            release = self.choose(release)
            if self.refusal:
                return []
            self.workspace.store.attach(release.digest, [release.document()])
            moves = self._offer(release)
        if self._lacks_its_id(moves):
            problem = f"{self.image.own_alias} did not stay on {self.image.tag}"
            self.refusal = CheckFailedError(problem, "Let other runs finish, then run this again.")
        return moves


def publish(
    workspace: Workspace,
    image: Candidate,
    digest: str,
    progress: Progress,
    *,
    allow_untested: bool = False,
    sign_key: str | None = None,
    records: Sequence[Record] = (),
    chooser: Chooser | None = None,
) -> Publication:
    """Gives the digest its evidence and tags, if the gate admits it.

    It is safe to interrupt and to repeat: each step looks first, and writes only what is missing.
    Given `records`, the gate judges those, and any failure that stands.
    """
    store, history = workspace.store, workspace.history(digest)
    signer = Signer(workspace, sign_key) if sign_key else None
    records = records or history.records(image.test_targets)
    publisher = _Publisher(workspace, image, history, records, chooser or Chooser(), progress)
    publisher.changed = show_results(image, history)
    verdict = admit(image, history, records, allow_untested=allow_untested)
    tag = image.tag if verdict.passed else image.untested_tag
    holder = store.released(tag)
    if holder not in (None, digest):
        raise taken_error(store, tag, str(holder), digest)

    release: ReleaseRecord | None = None
    if verdict.passed:
        earlier = history.published.releases.get(image.channel)
        release = earlier or attach.new_release(image, records)
        if not holder or not earlier:
            release = publisher.choose(release)
    if not holder or not attach.is_complete(history.published, records, release):
        publisher.complete(release)
    if signer and not signer.has_signed(history.published):
        progress.status("signing")
        signer.sign(history.published)
        publisher.changed = True
    if not holder:
        progress.status(f"tagging {tag}")
        _take_tag(store, tag, digest, passed=verdict.passed)
    if release is None:
        return Publication(
            PublishedAs.UNTESTED, (tag,), publisher.changed, verdict.reasons, records=records
        )

    if not holder:
        publisher.notes += _outweighed_failures(history, image)
    moves = publisher.take_aliases(release)
    return Publication(
        PublishedAs.PUBLISHED,
        (tag, *(move.alias for move in moves if move.after == digest)),
        publisher.changed,
        (*publisher.notes, *(move.note for move in moves if move.note)),
        publisher.refusal,
        records,
    )
