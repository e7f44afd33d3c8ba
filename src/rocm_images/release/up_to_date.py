"""Finds, for many images at once, those that a release would leave as they are.

It publishes through a store that cannot be written. So what it reads can spare an image the
stages, but never leads to a tag.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from rocm_images.common.errors import RocmImagesError
from rocm_images.common.parallel import read_in_parallel
from rocm_images.common.progress import Silent
from rocm_images.evidence import gate
from rocm_images.plan.image import Candidate
from rocm_images.publish.promotion import Publication, publish, published_digest
from rocm_images.store.read_only import WouldWriteError, read_only
from rocm_images.store.workspace import Workspace


@dataclass(frozen=True)
class UpToDate:
    digest: str
    publication: Publication

    def is_due_for_a_test(self, image: Candidate) -> bool:
        """Whether a capability has yet to be tried, which the gate alone does not ask for."""
        records = self.publication.records
        return any(
            gate.is_smoke_due(image, self.digest, target, records, retry_failed=False)
            for target in image.test_targets
        )


def _check(view: Workspace, sign_key: str | None, image: Candidate) -> UpToDate | None:
    # The stages meet the same error again, and report it.
    with suppress(WouldWriteError, RocmImagesError, OSError):
        digest = published_digest(view, image)
        if not digest:
            return None
        publication = publish(view, image, digest, Silent(), sign_key=sign_key)
        if not publication.refusal:
            return UpToDate(digest, publication)
    return None


def find_up_to_date(
    workspace: Workspace, images: Sequence[Candidate], sign_key: str | None = None
) -> dict[str, UpToDate]:
    """Finds the images that a release would not change, by immutable tag."""
    view = Workspace(workspace.project, workspace.settings)
    try:
        view.store = read_only(workspace.store)
    except RocmImagesError:
        return {}
    # The first goes alone, so that the others find the login done.
    found = [_check(view, sign_key, image) for image in images[:1]]
    found += read_in_parallel(partial(_check, view, sign_key), images[1:])
    return {image.tag: state for image, state in zip(images, found, strict=True) if state}
