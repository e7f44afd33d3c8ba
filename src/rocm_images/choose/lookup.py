"""Turns a reference into a report, without pulling the image."""

from dataclasses import replace

from rocm_images.choose.report import ImageReport, Status
from rocm_images.common.errors import InputError, UnavailableError, suggest
from rocm_images.plan.matrix import CPU
from rocm_images.plan.tag_reading import read_tag
from rocm_images.plan.tags import LOCAL_REPOSITORY, UNTESTED_SUFFIX, immutable_tag
from rocm_images.registry.client import Client
from rocm_images.registry.reference import DIGEST, TAG, parse_reference
from rocm_images.store import published
from rocm_images.store.in_registry import RegistryStore
from rocm_images.store.protocol import Store
from rocm_images.store.published import PublishedImage
from rocm_images.store.workspace import Workspace


def _status(image: PublishedImage, holds_its_tag: bool) -> Status:
    """`passed` takes the gate's release, the immutable tag, and a pass on every target."""
    if image.withdrawal:
        return "withdrawn"
    verdicts = {target: record.verdict for target, record in image.smoke.items()}
    if "failed" in verdicts.values():
        return "failed"
    targets = (image.facts.gfx or (CPU,)) if image.facts else ()
    if holds_its_tag and targets and all(verdicts.get(name) == "passed" for name in targets):
        return "passed"
    return "unverified" if image.status == "unknown" else "untested"


def report_on(image: PublishedImage, asked: str | None = None) -> ImageReport:
    """`asked` is the tag by which the image was found."""
    store, facts, release = image.store, image.facts, image.release
    names = [release.tag, *release.aliases] if release else []
    if facts:
        fixed = immutable_tag(facts.id, facts.key)
        names = names or [fixed, fixed + UNTESTED_SUFFIX]
    held = [name for name in names if name == asked or store.released(name) == image.digest]
    tags = tuple(dict.fromkeys(filter(None, [*held, asked])))
    tag = tags[0] if tags else None
    return ImageReport(
        repository=store.releases,
        tag=tag,
        claims=read_tag(store.releases, tag or ""),
        status=_status(image, release is not None and release.tag in held),
        digest=image.digest,
        tags=tags,
        size=image.size,
        facts=facts,
        built=release.built if release else None,
        inspection=image.inspection,
        smoke=image.smoke,
        withdrawal=image.withdrawal,
        attachments=(*sorted(image.documents), *["signature"] * image.has_signature),
    )


def _split(text: str) -> tuple[str, str | None, str | None]:
    """Repository, tag and digest. A bare tag or digest has no repository."""
    text = text.strip()
    if DIGEST.fullmatch(text):
        return "", None, text
    if TAG.fullmatch(text):
        return "", text, None
    reference = parse_reference(text)
    local = text.startswith((f"{LOCAL_REPOSITORY}:", f"{LOCAL_REPOSITORY}@"))
    tag = reference.tag or (None if reference.digest else reference.version)
    return LOCAL_REPOSITORY if local else reference.name, tag, reference.digest


def _store_of(workspace: Workspace, repository: str) -> Store:
    if repository == LOCAL_REPOSITORY:
        local = replace(workspace.settings, registry=None)
        return Workspace(lambda: workspace.project, local).store
    if not repository:
        return workspace.store
    return RegistryStore(Client(workspace.settings.ca_bundle), repository)


def look_up(workspace: Workspace, text: str, *, offline: bool = False) -> ImageReport:
    repository, tag, digest = _split(text)
    claims = read_tag(repository, tag or "")
    from_tag = ImageReport(repository=repository, tag=tag, claims=claims)
    if offline and not tag:
        raise InputError(f"{text} has no tag to read", "Name a tag, or leave out --offline.")
    if offline or (not repository and claims.scheme in ("amd", "upstream")):
        return from_tag
    try:
        store = _store_of(workspace, repository)
        image = published.find(store, digest or tag or "")
    except UnavailableError as error:
        hint = f"{error.hint} With --offline, the tag alone is read."
        known = "\n".join(f"warning: {warning}" for warning in from_tag.warnings)
        raise UnavailableError(error.message, hint, known or error.detail) from error
    if image is None:
        hint = "Check the digest." if digest else suggest(tag or "", store.release_tags())
        raise InputError(f"{store.releases} has no image '{digest or tag}'", hint)
    if tag and digest and store.released(tag) != digest:
        note = f"the tag {tag} does not point at this digest; the digest is what runs"
        return replace(report_on(image), notes=(note,))
    return report_on(image, tag)
