"""`promote`: gives a published digest another channel or repository, with no rebuild."""

from dataclasses import dataclass

from rocm_images.common.errors import (
    CheckFailedError,
    InputError,
    RocmImagesError,
    UnavailableError,
)
from rocm_images.common.progress import Progress
from rocm_images.evidence.gate import ImageStatus
from rocm_images.evidence.labels import ImageLabels
from rocm_images.plan import planner, tags, targets
from rocm_images.plan.channels import STABLE
from rocm_images.plan.image import Candidate
from rocm_images.plan.project import Project
from rocm_images.publish import promotion
from rocm_images.publish.aliases import Aliases
from rocm_images.publish.mirroring import copy_with_evidence
from rocm_images.publish.signing import Signer
from rocm_images.publish.succession import Chooser
from rocm_images.store import published
from rocm_images.store.published import PublishedImage
from rocm_images.store.workspace import Workspace


@dataclass(frozen=True)
class Transfer:
    tag: str
    digest: str
    status: ImageStatus
    tags: tuple[str, ...] = ()
    """All that point at it where it went. In a dry run, those that it would be offered."""
    changed: bool = False
    notes: tuple[str, ...] = ()
    left_behind: tuple[str, ...] = ()
    """The aliases that it holds in the source, and did not get where it went."""


def _facts(image: PublishedImage) -> ImageLabels:
    if image.facts is None:
        problem = f"{image.reference} was not built by this tool"
        raise InputError(
            problem, "'rocm-images release --image' tests and publishes such an image."
        )
    return image.facts


def _in_channel(project: Project, facts: ImageLabels, channel: str) -> Candidate:
    """The image as the matrix would have it in the channel.

    An entry's own list of scenarios does not open the way from another channel into the stable one.
    """
    required = targets.required_scenarios(project, facts.gfx)
    capabilities = targets.tried_capabilities(project, required)
    for planned in planner.make_plan(project).images:
        is_its_entry = (planned.id, planned.test_targets) == (facts.id, facts.test_targets)
        if is_its_entry and (channel != STABLE or planned.channel == STABLE):
            required, capabilities = planned.required, planned.capabilities
    carried = {patch.name for patch in facts.patches}
    patches = tuple(patch for patch in project.patches if patch.name in carried)
    return Candidate(
        **facts.model_dump(
            include={"id", "vllm", "rocm", "target", "gfx", "key", "commit", "dirty"}
        ),
        patches=patches,
        patch_targets=targets.patch_targets(project.matrix, patches, facts.gfx),
        required=required,
        capabilities=capabilities,
        carried_components=facts.components,
        aliases=facts.name.aliases(channel),
        channel=channel,
    )


def to_channel(
    source: Workspace,
    target: Workspace,
    image: PublishedImage,
    channel: str,
    progress: Progress,
    *,
    dry_run: bool = False,
    take_aliases: bool = False,
) -> Transfer:
    """Publishes the digest in a channel, if the gate admits it under today's matrix."""
    facts, digest = _facts(image), image.digest
    candidate = _in_channel(source.project, facts, channel)
    history = source.history(digest)
    if not dry_run and target is source:
        promotion.show_results(candidate, history)
    records = history.records(facts.test_targets)
    verdict = promotion.admit(candidate, history, records, allow_untested=True)
    if not verdict.passed:
        problem = f"{facts.tag} is not tested as {channel} demands: {'; '.join(verdict.reasons)}"
        raise UnavailableError(
            problem, "Give its entry those scenarios, and run 'rocm-images smoke'."
        )
    if dry_run:
        return Transfer(facts.tag, digest, ImageStatus.PASSED, (facts.tag, *candidate.aliases))
    target.store.prepare_to_write()
    copied = target is not source and copy_with_evidence(
        source, target, image, progress, releases=False
    )
    chooser = Chooser(source.checkout, take_aliases)
    key = source.settings.sign_key
    done = promotion.publish(target, candidate, digest, progress, sign_key=key, chooser=chooser)
    if done.refusal:
        raise done.refusal
    return Transfer(
        facts.tag, digest, ImageStatus.PASSED, done.tags, copied or done.changed, done.notes
    )


def _copy_fixed_tags(image: PublishedImage, target: Workspace) -> tuple[list[str], bool]:
    fixed, changed = [], False
    for tag in (_facts(image).tag, _facts(image).tag + tags.UNTESTED_SUFFIX):
        if image.store.released(tag) != image.digest:
            continue
        holder = target.store.released(tag)
        if holder is None:
            target.store.release(image.digest, tag)
            changed = True
        elif holder != image.digest:
            raise promotion.taken_error(target.store, tag, holder, image.digest)
        fixed.append(tag)
    return fixed, changed


def _follow(
    source: Workspace, target: Workspace, copy: PublishedImage, alias: str, progress: Progress
) -> str | None:
    """Settles an alias in the target, and returns its digest."""
    offered = copy.release_with(alias) if copy.standing() == ImageStatus.PASSED else None
    holder = Aliases(target).settle(alias, offered)
    if not holder or holder == copy.digest or source.store.released(alias) != copy.digest:
        return holder
    # The source has moved the alias off that one, which it may have withdrawn since.
    former = published.find(source.store, holder)
    if former:
        copy_with_evidence(source, target, former, progress, releases=True)
    return Aliases(target).settle(alias, offered)


def to_repository(
    source: Workspace,
    target: Workspace,
    image: PublishedImage,
    progress: Progress,
    *,
    dry_run: bool = False,
) -> Transfer:
    """Mirrors the digest, whatever its status. Only one that still passes takes an alias."""
    facts, digest = _facts(image), image.digest
    if dry_run:
        offered = image.aliases if image.standing() == ImageStatus.PASSED else []
        return Transfer(facts.tag, digest, image.standing(), (facts.tag, *offered))
    signer = Signer(target, source.settings.sign_key) if source.settings.sign_key else None
    changed = copy_with_evidence(source, target, image, progress, releases=True)
    copy = PublishedImage(target.store, digest)
    if signer and image.standing() == ImageStatus.PASSED and not signer.has_signed(copy):
        signer.sign(copy)
    held, tagged = _copy_fixed_tags(image, target)
    before = {alias: target.store.released(alias) for alias in copy.aliases}
    after = {alias: _follow(source, target, copy, alias, progress) for alias in copy.aliases}
    left = [a for a in after if after[a] != digest and source.store.released(a) == digest]
    held += [alias for alias in after if after[alias] == digest]
    changed = changed or tagged or after != before
    return Transfer(
        facts.tag, digest, copy.standing(), tuple(held), changed, left_behind=tuple(left)
    )


def objection(transfer: Transfer, repository: str) -> RocmImagesError | None:
    """Why an image that was asked for by name is not offered where it went."""
    if transfer.status == ImageStatus.PASSED and transfer.left_behind:
        problem = f"in {repository}, a later build keeps {', '.join(transfer.left_behind)}"
        return CheckFailedError(problem, "With --channel, it takes the aliases of its own id.")
    if transfer.status == ImageStatus.PASSED:
        return None
    problem = f"{transfer.tag} is {transfer.status}, so it takes no alias"
    hint = f"'rocm-images show {repository}@{transfer.digest}' says why."
    if transfer.status in (ImageStatus.FAILED, ImageStatus.WITHDRAWN):
        return CheckFailedError(problem, hint)
    return UnavailableError(problem, hint)
