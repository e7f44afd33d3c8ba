"""Tiny images and records, put straight into a store with no build and no GPU.

The images are real OCI images with the product's labels. Their one layer holds a text file, and
their records are written here, standing in for the build, inspect and smoke stages.

    workspace = workspace_for(registry, tmp_path)
    image = candidate("0.23.0", "7.14.1", "gfx1100")
    digest = stage(workspace, image)        # staged, with passing records
    digest = release(workspace, image)      # staged and published
"""

import copy
import gzip
import io
import json
import tarfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from types import SimpleNamespace

from rocm_images.choose.lookup import report_on
from rocm_images.cli.reporter import Reporter
from rocm_images.common.hashing import fingerprint
from rocm_images.common.settings import Settings
from rocm_images.evidence import attachments
from rocm_images.evidence.gate import judge, status_of
from rocm_images.evidence.labels import CarriedPatch, ImageLabels
from rocm_images.evidence.ledger import Ledger, Tester
from rocm_images.evidence.records import (
    BuildRecord,
    Check,
    InspectRecord,
    Material,
    Package,
    PatchResult,
    ScenarioResult,
    SmokeRecord,
    TestHost,
)
from rocm_images.plan import revisions, tags
from rocm_images.plan.ancestry import Checkout
from rocm_images.plan.channels import STABLE, ImageName
from rocm_images.plan.image import Candidate, Image
from rocm_images.plan.planner import make_plan
from rocm_images.plan.project_files import load_project
from rocm_images.registry.manifests import OCI_INDEX, OCI_MANIFEST, Manifest, digest_of
from rocm_images.release import run
from rocm_images.release.request import RunOptions
from rocm_images.store.snapshot import Snapshot
from rocm_images.store.workspace import Workspace
from support.projects import CHECKOUT

_TICKS = count()
_STAGED = {}


def later():
    """A time after every other that this function gave."""
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_TICKS))


@cache
def shipped_project():
    return load_project(CHECKOUT / "matrix.yaml")


@cache
def shipped_images():
    return {image.id: image for image in make_plan(shipped_project()).images}


class Bench(Workspace):
    """A workspace outside git, with shortcuts to a digest's ledger."""

    checkout = Checkout()

    def save_record(self, record):
        """Adds a record as a stage would that began just now."""
        target = getattr(record, "target", None)
        image = _STAGED.get(record.digest) or candidate(target=target or "gfx1100")
        proofs = image.proofs(target) if target in image.test_targets else {}
        ledger = self.snapshot().ledger(record.digest, image)
        self.save(ledger.add(record, proofs, Tester(self.checkout)))

    def ledger(self, digest):
        return self.snapshot().ledger(digest)

    def published(self, name):
        """The ledger that users see under a tag or digest."""
        state = Snapshot(self.store)
        return state.ledger(state.require(name))

    def documents(self, name):
        """What is attached, by name."""
        return attachments.latest(self.published(name).attached)

    def status(self, name):
        return status_of(self.published(name))


def workspace_for(registry, folder, **settings):
    """With `registry` None, the store is the local engine."""
    site = Settings(cache=folder / "cache", state=folder / "state", registry=registry, **settings)
    return Bench(shipped_project(), site)


def candidate(vllm="0.23.0", rocm="7.14.1", target="gfx1100", *, revision=0, gfx=None, **fields):
    """An image that no matrix has to hold. Another `revision` gives the same id a new key."""
    gfx = tuple(gfx or ([] if target == "cpu" else [target]))
    identifier = fields.get("id", tags.image_id(vllm, rocm, target))
    defaults = {
        "id": identifier,
        "key": fingerprint([identifier, revision]),
        "patches": (),
        "patch_targets": {},
        "required": {name: {"repeat": "r1", "structured": "s1"} for name in gfx or ["cpu"]},
        "aliases": ImageName(identifier, vllm, rocm, target).aliases(fields.get("channel", STABLE)),
    }
    return Candidate(vllm=vllm, rocm=rocm, target=target, gfx=gfx, **defaults | fields)


def facts_of(image, **changes):
    patches = [
        CarriedPatch(
            name=patch.name,
            subject=patch.subject,
            origin=patch.origin,
            scenario=patch.scenario,
            state="applies",
            python_only=patch.python_only,
        )
        for patch in image.patches
    ]
    names = ("id", "key", "vllm", "rocm", "target", "gfx", "commit")
    fields = {name: getattr(image, name) for name in names}
    stack = "rocm" if image.gfx else "cpu"
    return ImageLabels(**fields | {"stack": stack, "patches": patches} | changes)


def build_record(image, digest, **changes):
    source = Material(name="vllm", uri=f"pkg:pypi/vllm@{image.vllm}", digest={"sha256": "5" * 64})
    fields = {"id": image.id, "key": image.key, "started": later(), "materials": [source]}
    return BuildRecord(**fields | {"digest": digest, "finished": later()} | changes)


def inspect_record(image, digest, **changes):
    # Written out, so that a check that the gate comes to demand has to be added here by hand.
    names = ["extensions", "versions", "patches"]
    if image.gfx:
        names += ["device-code", "device-libraries", "rocm-torch"]
    if isinstance(image, Image):
        names += ["package-files", "architectures"]
    if isinstance(image, Image) and image.gfx:
        names.append("triton")
    if image.carried_components:
        names.append("components")
    fields = {
        "gfx": image.gfx,
        "checks_revision": revisions.CHECKS,
        "checks": [Check(name=name, status="passed") for name in names],
        "packages": [
            Package(ecosystem="pypi", name="vllm", version=f"{image.vllm}+rocm{image.rocm or 0}"),
            Package(ecosystem="pypi", name="torch", version="2.11.0"),
            Package(ecosystem="deb", name="libstdc++6", version="1:14.2.0-19"),
        ],
    }
    return InspectRecord(**fields | {"digest": digest, "finished": later()} | changes)


def smoke_record(image, digest, target=None, **changes):
    target = target or image.test_targets[0]
    required = image.required[target]
    ran = (*required, *image.capabilities.get(target, {}))
    has_failed = any(each.status == "failed" for each in changes.get("capabilities", ()))
    fields = {
        "target": target,
        "verdict": "failed" if has_failed else "passed",
        "capabilities": [
            ScenarioResult(name=name, digest=version, status="passed", answers=1)
            for name, version in image.capabilities.get(target, {}).items()
        ],
        "scenarios": [
            ScenarioResult(name=name, digest=version, status="passed", answers=3)
            for name, version in required.items()
        ],
        "patches": [
            PatchResult(name=patch.name, state="exercised", scenarios=ran)
            for patch in image.patches
        ],
        "host": TestHost(product=f"stand-in {target}", count=1),
    }
    return SmokeRecord(**fields | {"digest": digest, "finished": later()} | changes)


def capability(name, version, status):
    """`status` may also be `unsupported`, for one that vLLM refused."""
    server = {"model": f"stand-in/{name}", "status": status}
    fields = {"status": status, "answers": int(status != "not-tested")}
    details = {"servers": [server]}
    if status == "failed":
        fields["problems"] = ["'!!!!'"]
    elif status == "not-tested":
        fields["notes"] = ["no memory"]
    elif status == "unsupported":
        fields = {"status": "not-tested", "notes": ["vLLM refuses it"]}
        server |= {"status": "not-tested", "unsupported": "refused"}
        details["unsupported"] = True
    return ScenarioResult(name=name, digest=version, details=details, **fields)


def failed_smoke_record(image, digest, target=None):
    scenario = ScenarioResult(name="repeat", status="failed", problems=["the answer is '!!!!'"])
    fields = {"verdict": "failed", "scenarios": [scenario], "capabilities": []}
    return smoke_record(image, digest, target, **fields)


def passing_records(image, digest):
    smoke = [smoke_record(image, digest, target) for target in image.test_targets]
    return [build_record(image, digest), inspect_record(image, digest), *smoke]


def complete_records(image, digest):
    """Passes that leave nothing due: each scenario reached its patches."""
    reached = [
        PatchResult(name=patch.name, state="exercised", scenarios=(patch.scenario or "",))
        for patch in image.patches
    ]
    smoke = [smoke_record(image, digest, target, patches=reached) for target in image.test_targets]
    return [*untested_records(image, digest), *smoke]


def layer_tar(text):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        member = tarfile.TarInfo("content.txt")
        member.size = len(text.encode())
        archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def push_image(repository, tag, labels, content="", *, index=False, environment=()):
    """Returns the digest. With `index`, it is wrapped as BuildKit wraps one with attestations."""

    def push(architecture, system, text):
        tar = layer_tar(text)
        platform = {"architecture": architecture, "os": system}
        rootfs = {"type": "layers", "diff_ids": [digest_of(tar)]}
        run = {"Labels": labels, "Env": [f"{name}={environment[name]}" for name in environment]}
        config = json.dumps({**platform, "config": run, "rootfs": rootfs}).encode()
        types = "application/vnd.oci.image"
        layer = repository.put_blob(gzip.compress(tar, mtime=0), f"{types}.layer.v1.tar+gzip")
        manifest = Manifest.of(
            OCI_MANIFEST,
            config=repository.put_blob(config, f"{types}.config.v1+json").to_json(),
            layers=[layer.to_json()],
        )
        repository.put_manifest(manifest, None if index else tag)
        return {**manifest.descriptor.to_json(), "platform": platform}

    if not index:
        return push("amd64", "linux", content)["digest"]
    children = [push("unknown", "unknown", "attestation"), push("amd64", "linux", content)]
    top = Manifest.of(OCI_INDEX, manifests=children)
    repository.put_manifest(top, tag)
    return top.digest


def stage(
    workspace, image, *, records=passing_records, content="", index=False, environment=(), **facts
):
    """Returns the digest. `records(image, digest)` gives the records; `facts` change labels."""
    store = workspace.store
    labels = facts_of(image, **facts).to_labels()
    staging = store.client.repository(store.staging)
    digest = push_image(staging, image.tag, labels, content, index=index, environment=environment)
    _STAGED[digest] = image
    save_records(workspace, image, records(image, digest))
    return digest


def save_records(workspace, image, records):
    for record in records:
        _STAGED[record.digest] = image
        workspace.save_record(record)


def publish(workspace, image, digest, *, sign_key=None, **options):
    """Runs the publish stage as if staging's tag held that digest, and raises its error."""
    pinned = copy.copy(workspace)
    pinned.store = copy.copy(workspace.store)
    pinned.store.staged = lambda tag: digest
    pinned.settings = replace(workspace.settings, sign_key=sign_key)
    reporter = Reporter(workspace.settings.state)
    (result,) = run.run(pinned, [image], ["publish"], reporter, RunOptions(**options))
    if result.error:
        raise result.error
    return result


def ledger_of(image, digest, records):
    """A ledger in memory, with the records added in turn."""
    ledger = Ledger(digest)
    for record in records:
        proofs = image.proofs(record.target) if isinstance(record, SmokeRecord) else {}
        ledger = ledger.add(record, proofs, Tester())
    return ledger


def verdict_on(image, digest, records):
    return judge(ledger_of(image, digest, records), image)


def smoke_of(workspace, digest, target="cpu"):
    return workspace.snapshot().ledger(digest).leading_run(f"smoke-{target}").record


def results_that_count(workspace, tag="cpu"):
    """The latest run may have repeated only one scenario."""
    return report_on(workspace.snapshot(), workspace.store.released(tag), None).smoke["cpu"]


def release(workspace, image, *, allow_untested=False, **options):
    digest = stage(workspace, image, **options)
    publish(workspace, image, digest, allow_untested=allow_untested)
    return digest


def untested_records(image, digest):
    return [build_record(image, digest), inspect_record(image, digest)]


def failed_records(image, digest):
    """Each required scenario failed as it is today, so the failure stands."""
    required = image.required[image.test_targets[0]].items()
    results = [ScenarioResult(name=n, digest=version, status="failed") for n, version in required]
    smoke = smoke_record(image, digest, verdict="failed", scenarios=results, capabilities=[])
    return [*untested_records(image, digest), smoke]


def publish_from_afar(registry, folder, image, digest, **options):
    """As another machine would, with no engine, no project and no records of its own."""
    settings = Settings(cache=folder / "afar", state=folder / "afar", registry=registry)
    no_project = SimpleNamespace()
    return publish(Bench(no_project, settings), image, digest, **options)


def tag_map(store):
    return {tag: store.released(tag) for tag in store.release_tags()}
