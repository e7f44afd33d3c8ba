"""Keeps all that the first release offered importable under the name that it had then."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_PREFIX = "rocm_images."

MOVED = {
    "adapters.bake": "engine.bake",
    "adapters.cosign": "publish.cosign",
    "adapters.device_code": "inspection.device_code.reader",
    "adapters.engine": "engine.docker_engine",
    "adapters.files": "common.files",
    "adapters.git_sources": "sources.git",
    "adapters.gpu_access": "gpu.access",
    "adapters.gpus": "gpu.sysfs",
    "adapters.installed_vllm": "engine.installed_vllm",
    "adapters.local_store": "store.in_engine",
    "adapters.log_files": "explain.log_files",
    "adapters.models": "smoke.model_cache",
    "adapters.patch_changes": "patchfile.changes",
    "adapters.patch_trial": "patchfile.trial",
    "adapters.patching": "patchfile.apply",
    "adapters.plain_git": "patchfile.plain_git",
    "adapters.probe.client": "inspection.probe.client",
    "adapters.probe.files": "inspection.probe.files",
    "adapters.probe.inside.serve": "inspection.probe.inside.serve",
    "adapters.probe.inside.try_imports": "inspection.probe.inside.try_imports",
    "adapters.process": "common.process",
    "adapters.project_files": "plan.project_files",
    "adapters.read_only_store": "store.read_only",
    "adapters.registry.artifacts": "registry.artifacts",
    "adapters.registry.auth": "registry.auth",
    "adapters.registry.client": "registry.client",
    "adapters.registry.connection": "registry.connection",
    "adapters.registry.http": "registry.http",
    "adapters.registry.layering": "registry.layering",
    "adapters.registry.manifests": "registry.manifests",
    "adapters.registry.reference": "registry.reference",
    "adapters.registry.retry": "common.retry",
    "adapters.registry.store": "store.in_registry",
    "adapters.resolvers": "sources.resolvers",
    "adapters.series_repository": "backports.series_repository",
    "adapters.sources": "sources.sdist",
    "adapters.store": "store.protocol",
    "adapters.upstream": "backports.upstream",
    "core.attachments": "evidence.attachments",
    "core.build_log": "engine.bake_log",
    "core.choice": "choose.ranking",
    "core.claims": "inspection.gfx_claims",
    "core.commits": "patchfile.commits",
    "core.degenerate": "smoke.judge.degenerate",
    "core.device_code.bundles": "inspection.device_code.bundles",
    "core.device_code.elf": "inspection.device_code.elf",
    "core.device_code.inflate": "inspection.device_code.inflate",
    "core.device_code.kpack": "inspection.device_code.kpack",
    "core.device_code.span": "inspection.device_code.span",
    "core.device_code.targets": "inspection.device_code.targets",
    "core.diff": "patchfile.diff",
    "core.errors": "common.errors",
    "core.fleet": "plan.ci_jobs",
    "core.gate": "evidence.gate",
    "core.gpu": "gpu.model",
    "core.gpu_names": "gpu.names",
    "core.hashing": "common.hashing",
    "core.image": "plan.image",
    "core.image_changes": "choose.compare",
    "core.image_report": "choose.report",
    "core.keys": "plan.keys",
    "core.known_incidents": "choose.known_incidents",
    "core.labels": "evidence.labels",
    "core.layers": "common.sizes",
    "core.lock": "plan.lockfile",
    "core.log_causes": "explain.causes",
    "core.log_signatures": "explain.matching",
    "core.matrix": "plan.matrix",
    "core.models": "common.validation",
    "core.patch": "patchfile.patch",
    "core.plan": "plan.planner",
    "core.plan_changes": "plan.compare",
    "core.progress": "common.progress",
    "core.project": "plan.project",
    "core.provenance": "evidence.provenance",
    "core.records": "evidence.records",
    "core.references": "plan.matrix_checks",
    "core.releases": "evidence.releases",
    "core.run_command": "choose.run_command",
    "core.sbom": "evidence.sbom",
    "core.selection": "plan.patch_selection",
    "core.series": "patchfile.series",
    "core.settings": "common.settings",
    "core.smoke.answers": "smoke.judge.answers",
    "core.smoke.comparison": "smoke.judge.comparison",
    "core.smoke.coverage": "smoke.judge.patch_coverage",
    "core.smoke.job": "smoke.job",
    "core.smoke.observed": "smoke.observed",
    "core.smoke.reports": "smoke.reports",
    "core.smoke.results": "smoke.judge.results",
    "core.smoke.scenario": "smoke.scenarios.model",
    "core.smoke.traffic": "smoke.scenarios.traffic",
    "core.smoke.triage": "smoke.switches",
    "core.tag_reading": "plan.tag_reading",
    "core.tags": "plan.tags",
    "core.text": "common.text",
    "core.text_loops": "smoke.judge.loops",
    "core.text_noise": "smoke.judge.noise",
    "core.yaml_document": "common.yaml_document",
    "pipeline.host_choice": "release.host_choice",
    "pipeline.release": "release.run",
    "pipeline.up_to_date": "release.up_to_date",
    "stages.build.backports": "build.patch_layer",
    "stages.build.base_image": "build.base_image",
    "stages.build.contexts": "build.contexts",
    "stages.build.from_source": "build.from_source",
    "stages.build.outputs": "build.outputs",
    "stages.build.parts": "build.parts",
    "stages.build.pins": "build.pins",
    "stages.build.targets": "build.bake_targets",
    "stages.catalog.index": "choose.catalog.index",
    "stages.catalog.site": "choose.catalog.site",
    "stages.doctor": "doctor.run",
    "stages.hotfix.base": "hotfix.base",
    "stages.hotfix.builder": "hotfix.builder",
    "stages.hotfix.install": "hotfix.install",
    "stages.hotfix.plan": "hotfix.plan",
    "stages.inspect.device_checks": "inspection.device_checks",
    "stages.inspect.identity_checks": "inspection.identity_checks",
    "stages.inspect.image": "inspection.run",
    "stages.inspect.installation": "inspection.installation",
    "stages.inspect.layers": "inspection.layer_checks",
    "stages.inspect.paths": "inspection.paths",
    "stages.inspect.results": "inspection.results",
    "stages.inspect.runtime_checks": "inspection.runtime_checks",
    "stages.lock": "build.locking",
    "stages.patches.check": "backports.check",
    "stages.patches.files": "backports.saving",
    "stages.patches.importing": "backports.importing",
    "stages.patches.outlook": "backports.outlook",
    "stages.patches.refresh": "backports.refresh",
    "stages.patches.release_files": "backports.release_files",
    "stages.pick": "choose.pick",
    "stages.publish.aliases": "publish.aliases",
    "stages.publish.claims": "publish.tag_agreement",
    "stages.publish.evidence": "publish.attach",
    "stages.publish.promotion": "publish.promotion",
    "stages.publish.rollback": "publish.rollback",
    "stages.publish.signing": "publish.signing",
    "stages.published": "store.published",
    "stages.reports": "choose.lookup",
    "stages.side_by_side": "common.parallel",
    "stages.smoke.any_image": "smoke.any_image",
    "stages.smoke.container": "smoke.container",
    "stages.smoke.endpoint": "smoke.endpoint",
    "stages.smoke.follow": "smoke.follow",
    "stages.smoke.host": "smoke.host",
    "stages.smoke.image": "smoke.run",
    "stages.smoke.scenarios": "smoke.scenarios.files",
    "stages.smoke.triage": "smoke.triage",
    "stages.workspace": "store.workspace",
}
# By present module: its former names, and what each is called now. A dotted name has moved too.
_RENAMED = {
    "backports.check": {"Report": "CheckReport", "Row": "CheckedPatch"},
    "backports.importing": {"Request": "ImportRequest", "Imported": "ImportedPatches"},
    "backports.refresh": {"Opened": "OpenedSeries", "Written": "WrittenPatch"},
    "build.base_image": {"Base": "BaseImage"},
    "choose.compare": {"Change": "Difference", "Comparison": "ImageComparison"},
    "choose.report": {"Status": "evidence.gate.ImageStatus"},
    "store.published": {"Status": "evidence.gate.ImageStatus"},
    "choose.ranking": {
        "parse_range": "common.version_ranges.read_range",
        "Wish": "ImageFilter",
        "Named": "VersionedImage",
    },
    "plan.planner": {
        name: f"plan.targets.{name}"
        for name in ("target_names", "patch_targets", "required_scenarios")
    },
    "common.parallel": {"read_side_by_side": "read_in_parallel"},
    "common.validation": {"Release": "ReleaseNumber"},
    "common.yaml_document": {"Document": "YamlDocument"},
    "engine.bake": {"Target": "BakeTarget"},
    "evidence.attachments": {"Document": "Attachment", "Attached": "ListedAttachment"},
    "evidence.labels": {"ImageFacts": "ImageLabels"},
    "evidence.releases": {"Release": "ReleaseRecord"},
    "explain.matching": {"Finding": "LogFinding"},
    "hotfix.base": {"Base": "HotfixBase"},
    "hotfix.plan": {"Request": "HotfixRequest"},
    "inspection.device_code.kpack": {"Reference": "KpackReference"},
    "patchfile.series": {"Trial": "PatchTrial", "State": "PatchState"},
    "plan.compare": {"Change": "PlanChange"},
    "plan.patch_selection": {"Narrowing": "PatchFilter"},
    "publish.aliases": {"Move": "AliasMove"},
    "publish.rollback": {"Returned": "ReturnedAlias"},
    "registry.http": {"Request": "HttpRequest"},
    "registry.reference": {"Reference": "ImageReference"},
    "doctor.run": {"Finding": "HostCheck"},
    "release.run": {"Reporter": "StageReporter", "Options": "RunOptions"},
    "smoke.container": {"Subject": "ImageUnderTest"},
    "smoke.host": {"why_disguised": "why_gfx_is_overridden"},
    "smoke.job": {"Setup": "ServerSetup"},
    "smoke.judge.comparison": {"Comparison": "ReferenceComparison"},
    "smoke.scenarios.model": {
        "Expectation": "smoke.scenarios.steps.Expectation",
        "PLACEHOLDER": "smoke.scenarios.placeholders.PLACEHOLDER",
        "Count": "smoke.scenarios.steps.Count",
        "Prompt": "smoke.scenarios.steps.Prompt",
    },
    "smoke.run": {
        "TOTAL_SECONDS": "smoke.job.TOTAL_SECONDS",
        "make_record": "smoke.recording.make_record",
        "not_tested": "smoke.recording.not_tested",
    },
    "smoke.switches": {"Trial": "SwitchTrial"},
    "smoke.scenarios.traffic": {"Request": "SmokeRequest"},
}
# The names that a former package offered itself, and the module that has each now.
_EXPORTS = {
    "stages.catalog": {
        "build_index": "choose.catalog.index",
        "check_folder": "choose.catalog.site",
        "write_site": "choose.catalog.site",
    },
    "stages.inspect": {"inspect_staged": "inspection.run"},
    "stages.publish": {
        "Publication": "publish.promotion",
        "publish": "publish.promotion",
        "published_digest": "publish.promotion",
        "withdrawal": "publish.promotion",
    },
    "stages.smoke": {
        "load_scenarios": "smoke.scenarios.files",
        "smoke_staged": "smoke.run",
        "why_untestable": "smoke.host",
    },
}
_PACKAGES = {name.rpartition(".")[0] for name in MOVED}


def _with_former_names(present: str) -> ModuleType:
    module = importlib.import_module(_PREFIX + present)
    for former, path in _RENAMED.get(present, {}).items():
        home, _, name = path.rpartition(".")
        setattr(module, former, getattr(importlib.import_module(_PREFIX + (home or present)), name))
    return module


class FormerNames:
    """An import hook. A moved module is one object under both of its names."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        former = name.removeprefix(_PREFIX)
        if former == name or (former not in MOVED and former not in _PACKAGES):
            return None
        return ModuleSpec(name, self, is_package=former in _PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        former = module.__name__.removeprefix(_PREFIX)
        if former in MOVED:
            # An import returns whatever this entry holds afterwards.
            sys.modules[module.__name__] = _with_former_names(MOVED[former])
        for name, home in _EXPORTS.get(former, {}).items():
            setattr(module, name, getattr(importlib.import_module(_PREFIX + home), name))
