"""Reads what is published, from a store alone: no matrix, no records of this machine, no pull."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from rocm_images.common.errors import CheckFailedError, GoneError, UnavailableError
from rocm_images.common.parallel import fetched_once
from rocm_images.evidence import attachments
from rocm_images.evidence.attachments import ListedAttachment
from rocm_images.evidence.gate import ImageStatus, published_status
from rocm_images.evidence.labels import ImageLabels
from rocm_images.evidence.records import (
    BuildRecord,
    DamagedRecordError,
    InspectRecord,
    Record,
    SmokeRecord,
    parse_record,
)
from rocm_images.evidence.releases import (
    FixedTag,
    ReleaseRecord,
    Withdrawal,
    parse_fixed_tag,
    parse_stored,
)
from rocm_images.plan.channels import STABLE
from rocm_images.store import kept_runs
from rocm_images.store.kept_runs import KeptRun
from rocm_images.store.protocol import Store, StoredImage

# What `PublishedImage.status` has always called these.
_FORMER_WORDS = {ImageStatus.PASSED: "published", ImageStatus.UNVERIFIED: "unknown"}


class PublishedImage:
    """One digest of the release repository. Each part is fetched when it is first asked for."""

    def __init__(self, store: Store, digest: str) -> None:
        self.store, self.digest = store, digest
        self.reference = f"{store.releases}@{digest}"

    @fetched_once
    def stored(self) -> StoredImage | None:
        return self.store.describe(self.digest)

    @property
    def _image(self) -> StoredImage:
        if self.stored is None:
            raise UnavailableError(f"{self.reference} is gone", "Publish the image again.")
        return self.stored

    @property
    def labels(self) -> Mapping[str, str]:
        return self._image.labels

    @property
    def size(self) -> int:
        """The size in bytes. From a registry this is what a pull transfers."""
        return self._image.size

    @fetched_once
    def facts(self) -> ImageLabels | None:
        """Its labels, or None for an image that this tool did not build."""
        return ImageLabels.from_labels(self.labels)

    @fetched_once
    def attached(self) -> list[ListedAttachment]:
        return self.store.attached(self.digest)

    @fetched_once
    def documents(self) -> dict[str, ListedAttachment]:
        return attachments.latest(self.attached)

    @property
    def has_signature(self) -> bool:
        """Whether a signature is attached. Only `cosign verify` tells whose it is."""
        return any(entry.media_type in attachments.SIGNATURE_TYPES for entry in self.attached)

    @fetched_once
    def withdrawal(self) -> Withdrawal | None:
        content = self.store.load_withdrawal(self.digest)
        if content is None:
            return None
        return parse_stored(Withdrawal, content, self.reference)

    @fetched_once
    def choices(self) -> list[ReleaseRecord]:
        """A record for each time that it was chosen for a channel, in order."""
        entries = (entry for entry in self.attached if entry.name == attachments.RELEASE)
        contents = (entry.embedded or self.store.read(entry) for entry in entries)
        found = (parse_stored(ReleaseRecord, content, self.reference) for content in contents)
        own = [release for release in found if release.digest == self.digest]
        return sorted(own, key=lambda release: release.order)

    @property
    def releases(self) -> dict[str, ReleaseRecord]:
        """By channel, its immutable tag, aliases and place among builds."""
        return {release.channel: release for release in self.choices}

    @property
    def release(self) -> ReleaseRecord | None:
        """Its stable release, else any. None unless it passed the gate."""
        return self.releases.get(STABLE) or next(iter(self.releases.values()), None)

    def release_with(self, alias: str) -> ReleaseRecord | None:
        return next((each for each in self.releases.values() if alias in each.aliases), None)

    @property
    def aliases(self) -> list[str]:
        """Those that it may hold, in all its channels."""
        return [alias for release in self.releases.values() for alias in release.aliases]

    @property
    def environment(self) -> Mapping[str, str]:
        return self._image.environment

    def _holds_its_tag(self, known_tags: Collection[str] | None) -> bool:
        if not self.release:
            return False
        if known_tags is None:
            return self.store.released(self.release.tag) == self.digest
        return self.release.tag in known_tags

    def standing(self, known_tags: Collection[str] | None = None) -> ImageStatus:
        """Its status. A caller that has looked up its tags spares a request by passing them."""
        return published_status(
            self.facts.test_targets if self.facts else (),
            self.smoke,
            inspection=self.inspection,
            withdrawn=self.withdrawal is not None,
            has_evidence=self.release is not None or "inspect" in self.documents,
            holds_its_tag=self._holds_its_tag(known_tags),
        )

    @property
    def status(self) -> str:
        """`standing`, with `published` for passed and `unknown` for unverified."""
        standing = self.standing()
        return _FORMER_WORDS.get(standing, standing)

    @fetched_once
    def runs(self) -> dict[str, list[KeptRun]]:
        """Its history, by the name of the record."""
        copies: dict[str, list[KeptRun]] = defaultdict(list)
        for entry in self.attached:
            if entry.name == "inspect" or entry.name.startswith("smoke-"):
                read = partial(self.store.read, entry)
                copies[entry.name] += kept_runs.annotated(entry.annotations, read, self.reference)
        return {name: kept_runs.merged(self.digest, name, copies[name]) for name in sorted(copies)}

    @fetched_once
    def build(self) -> BuildRecord | None:
        if "build" not in self.documents:
            return None
        record = parse_record(self.store.read(self.documents["build"]), self.reference)
        if isinstance(record, BuildRecord) and record.digest == self.digest:
            return record
        return None

    @fetched_once
    def inspection(self) -> InspectRecord | None:
        record = kept_runs.deciding_record(self.runs.get("inspect", ()))
        return record if isinstance(record, InspectRecord) else None

    @fetched_once
    def smoke(self) -> dict[str, SmokeRecord]:
        """The run that counts on each target."""
        found = map(kept_runs.deciding_record, self.runs.values())
        return {record.target: record for record in found if isinstance(record, SmokeRecord)}

    @property
    def records(self) -> list[Record]:
        return [*filter(None, [self.build, self.inspection]), *self.smoke.values()]

    def _json(self, name: str) -> dict[str, Any] | None:
        entry = self.documents.get(name)
        if not entry:
            return None
        try:
            return dict(json.loads(self.store.read(entry)))
        except (ValueError, TypeError, RecursionError) as error:
            problem = f"{self.reference}: the attached {name} is damaged"
            raise CheckFailedError(problem, "Check who can write to the repository.") from error

    @fetched_once
    def sbom(self) -> dict[str, Any] | None:
        return self._json(attachments.SBOM)

    @fetched_once
    def provenance(self) -> dict[str, Any] | None:
        return self._json(attachments.PROVENANCE)


def without_lost_evidence(store: Store, digest: str) -> PublishedImage:
    """The image as a writer has to see it: what a registry's clean-up removed is not attached.

    A clean-up takes all untagged documents at once, so the build record stands for the rest.
    """
    image = PublishedImage(store, digest)
    try:
        with suppress(DamagedRecordError):
            _ = image.build
    except GoneError:
        kept = [entry for entry in image.attached if store.holds(entry)]
        image = PublishedImage(store, digest)
        image.attached = kept
    return image


def fixed_tags(store: Store) -> list[FixedTag]:
    """The immutable and `-untested` tags, newest versions first, from the tag list alone."""
    parsed = filter(None, map(parse_fixed_tag, store.release_tags()))
    return sorted(parsed, key=lambda tag: tag.versions, reverse=True)


def find(store: Store, tag_or_digest: str) -> PublishedImage | None:
    """Looks up a tag or digest in the release repository."""
    if tag_or_digest.startswith("sha256:"):
        image = PublishedImage(store, tag_or_digest)
        return image if image.stored else None
    digest = store.released(tag_or_digest)
    if not digest:
        return None
    return PublishedImage(store, digest)
