"""How a bake target reaches the staging repository, and how a later build names it."""

from rocm_images.adapters.bake import Target
from rocm_images.core.errors import InputError, UnavailableError
from rocm_images.stages.workspace import Workspace


def staged_as(workspace: Workspace, tag: str) -> Target:
    settings = workspace.settings
    if settings.builder not in (None, "default") and not settings.registry:
        problem = f"the builder '{settings.builder}' cannot exchange images with the local engine"
        raise InputError(problem, "Pass --registry too.")
    # The engine unpacks an image when it first runs it, and most parts never run.
    output = "type=image,compression=zstd,oci-mediatypes=true,unpack=false"
    return {
        "tags": [f"{workspace.store.staging}:{tag}"],
        "output": [output + (",push=true" if settings.registry else "")],
    }


def staged_context(workspace: Workspace, tag: str, digest: str) -> str:
    # An engine's own images have no digest that BuildKit could look up.
    version = f"@{digest}" if workspace.settings.registry else f":{tag}"
    return f"docker-image://{workspace.store.staging}{version}"


def staged_digest(workspace: Workspace, tag: str) -> str:
    if digest := workspace.store.staged(tag):
        return digest
    problem = f"{workspace.store.staging}:{tag} is missing after its build"
    raise UnavailableError(problem, "Check that the builder reaches the same engine and registry.")
