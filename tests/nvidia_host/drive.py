"""Exports the smoke test, runs that job on an NVIDIA card, and gives its result to the gate.

Each TEST is a release with any of these settings, as in `0.23.0,without=0018+0019,only=sampling`.

only, skip  scenarios; `only` takes wildcards
also        capabilities, with wildcards
like        texts, one of which a server's label or flags must have
without     patches to leave out
fault       one of those in trees.py
passes      the number of seeds, of which the last `alone` have the card to themselves
seed        the first of them; the gate's own is 0
fp8=1       the servers that need FP8 run too
card=GIB    the job sees one card of that size and shares it out itself, which times a test
reference   `cpu` scores beside the servers, as a release does, and not on the card after them

A test whose result is in --out is only judged again.
"""

import argparse
import fnmatch
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scoring_beside import ScorerBeside
from trees import make_tree

from rocm_images.cli.smoke_calibration import print_proposal
from rocm_images.common.errors import InputError
from rocm_images.common.settings import Settings
from rocm_images.engine.docker_engine import LocalImage
from rocm_images.engine.installed_vllm import InstalledVllm
from rocm_images.evidence.gate import judge
from rocm_images.evidence.ledger import Ledger, Tester
from rocm_images.gpu.memory import kept_free_gib
from rocm_images.plan.planner import make_plan
from rocm_images.plan.project_files import load_project
from rocm_images.release.jobs import result_files, results_in
from rocm_images.smoke.calibration import needs_of
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.judge.results import judge_job
from rocm_images.smoke.model_cache import fetch_served_model
from rocm_images.smoke.plan import plan_test
from rocm_images.smoke.result_file import Result
from rocm_images.smoke.scenarios.files import choose_scenarios, load_defaults
from rocm_images.smoke.scoring.reference import Reference, score
from rocm_images.smoke.serving.exported import contents_mark
from rocm_images.smoke.staged import StagedTest, ticket_for
from rocm_images.smoke.starting import as_process
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace
from support import recordings

HERE = Path(__file__).resolve().parent
TARGET, DIGEST = "gfx1100", f"sha256:{'1' * 64}"
PROJECT = load_project(HERE.parents[1])
TOOLS = {"enable-auto-tool-choice": True, "tool-call-parser": "hermes"}
# No model in reach has 32,000 positions, and the HIP kernel that this is for cannot run here.
LEFT_OUT = {"very-long-context"}
# The kernels that these would choose are compiled ones.
WITHOUT_FUSIONS = {"pass_config": {"fuse_norm_quant": False, "fuse_act_quant": False}}
FOR_QUANTISED = {"moe-backend": "triton", "compilation-config": WITHOUT_FUSIONS}
COMPILED_KERNELS = (
    *("Marlin", "MarlinFp8", "Humming", "HummingFp8"),
    *("CutlassFp8", "CutlassFp8Block", "CutlassInt8"),
)


@dataclass(frozen=True)
class Log:
    path: Path

    def log(self, text):
        with self.path.open("a") as stream:
            print(time.strftime("%X"), text[:2000], file=stream)

    status = log


def image_for(release, given):
    image = next(i for i in make_plan(PROJECT).images if (i.vllm, i.target) == (release, TARGET))
    left_out = {*LEFT_OUT, *given.get("skip", ())}

    def named(patterns, among):
        return [n for each in patterns for n in fnmatch.filter(among, each) if n not in left_out]

    required = named(given.get("only") or image.required[TARGET], PROJECT.scenario_files)
    tried = named(given.get("also", ()), image.capabilities[TARGET])
    return replace(
        image,
        patches=tuple(p for p in image.patches if p.name[:4] not in given.get("without", ())),
        required={TARGET: {name: image.required[TARGET].get(name, "extra") for name in required}},
        capabilities={TARGET: {name: image.capabilities[TARGET][name] for name in tried}},
    )


def hurried(run):
    """Only seed 0, which is the gate's own test, keeps its idle minute and widest batch."""
    if not run.seed:
        return run
    waves = (wave for wave in run.waves if not run.server.miniature or len(wave.requests) < 100)
    return replace(run, waves=tuple(replace(wave, pause=min(wave.pause, 2)) for wave in waves))


def as_served_here(server, model):
    if not server.miniature:
        memory = server.memory or load_defaults(PROJECT).gpu.memory
        changes = {"model": model, "memory": memory, "arguments": server.arguments | TOOLS}
        # So that servers which differ only in their model stay apart.
        changes["environment"] = server.environment | {"VLLM_IN_PLACE_OF": server.model or "usual"}
        return server.model_copy(update=changes)
    if server.miniature.quantisation == "mxfp4":  # Its kernels are a package of their own.
        plain = server.miniature.model_copy(update={"quantisation": None})
        return server.model_copy(update={"miniature": plain})
    more = FOR_QUANTISED if server.miniature.quantisation else {}
    if server.arguments.get("enforce-eager"):
        more = {"compilation-config": {"custom_ops": ["none"]}}
    return server.model_copy(update={"arguments": server.arguments | more})


def described(setup):
    return " ".join([setup.label, *setup.flags()])


def plan_for(image, model, seeds, like):
    def served_here(names):
        return {
            name: each.model_copy(
                update={"servers": [as_served_here(server, model) for server in each.servers]}
            )
            for name, each in choose_scenarios(PROJECT, names[TARGET]).items()
        }

    required, tried = served_here(image.required), served_here(image.capabilities)
    plan = plan_test(PROJECT, TARGET, image.vllm, required, seeds, tried)
    jobs = (job for job in plan.jobs if job.setup.parallel == 1)
    jobs = (job for job in jobs if any(text in described(job.setup) for text in like))
    return replace(plan, jobs=[replace(job, runs=tuple(map(hurried, job.runs))) for job in jobs])


class Trial:
    def __init__(self, name, args):
        release, *pairs = name.split(",")
        given = {key: value.split("+") for key, value in (pair.split("=") for pair in pairs)}
        passes, alone = int(*given.get("passes", [1])), int(*given.get("alone", [0]))
        self.args, self.path = args, args.out / f"{args.model.partition('/')[2]},{name}"[:120]
        self.image, self.log = image_for(release, given), Log(Path(f"{self.path}.log"))
        targets = PROJECT.matrix.targets
        targets[TARGET] = targets[TARGET].model_copy(update={"fp8": "fp8" in given})
        seeds = Overrides(seed=int(*given.get("seed", [0])), passes=passes)
        self.plan = plan_for(self.image, args.model, seeds, given.get("like", [""]))
        scratch = Path(tempfile.mkdtemp(prefix="trial-"))
        self.settings = Settings(cache=scratch, state=scratch)
        tree, labels = make_tree(args.bundle, self.image, *given.get("fault", ()))
        packages = ["packages"] if release == "0.23.0" else ["newer-packages", "packages"]
        search = [tree, *(args.bundle / each for each in packages), HERE]
        self.variables = {
            "PYTHONPATH": ":".join(map(str, search)),
            "CARD_GIB": str(*given.get("card", [args.card_gib + kept_free_gib(release)])),
            "CARD_LOCKS": str(args.bundle / "locks"),
            "CARD_COUNT": "1" if "card" in given else "8",
            "CARD_SHARE_ALONE": str(alone / passes),
            "OMP_NUM_THREADS": "2",
            "PYTHONDONTWRITEBYTECODE": "",
            "VLLM_USE_FLASHINFER_SAMPLER": "0",
            "VLLM_USE_DEEP_GEMM": "0",
            "VLLM_USE_FUSED_MOE_GROUPED_TOPK": "0",
            "VLLM_DISABLED_KERNELS": ",".join(f"{each}LinearKernel" for each in COMPILED_KERNELS),
        }
        if "card" not in given:  # A test that is timed has to compile its own kernels.
            self.variables["TRITON_CACHE_DIR"] = str(args.bundle / "triton")
        environment = {**os.environ, **self.image.environment, **self.variables}
        local = LocalImage("none", f"stand-in@{DIGEST}", DIGEST, {}, environment)
        vllm = InstalledVllm(sys.executable, str(tree / "vllm"), release, "3.12")
        subject = ImageUnderTest(local, vllm, labels)
        workspace = Workspace(PROJECT, self.settings)
        self.test = StagedTest(
            workspace, self.image, ticket_for(self.image, DIGEST, TARGET), self.log
        )
        # There is no image to pull, and no engine to read it with.
        contents = contents_mark(partial(as_process, PROJECT), subject, self.log)
        vars(self.test).update(_subject=subject, _contents=contents, _plan=self.plan)
        self.job = scratch / "job"
        self.test.export(self.job, copy_models=False)
        self.scores_on_cpu = given.get("reference") == ["cpu"]
        for module in ["shared_card"] if self.scores_on_cpu else ["shared_card", "card_reference"]:
            shutil.copy(HERE / f"{module}.py", self.job / "runner")
            with (self.job / "runner" / "__init__.py").open("a") as package:
                package.write(f"import runner.{module}\n")

    def kept(self):
        path = Path(f"{self.path}.txt")
        return path.exists() and results_in(*result_files(path))[0].answers(self.plan)

    def serve(self, scorer):
        command = ["sh", self.job / "run.sh", "--models", self.args.models]
        if self.variables["CARD_COUNT"] != "1":
            command.append(f"--servers={self.variables['CARD_COUNT']}")
        started = time.monotonic()
        with self.log.path.open("a") as log:
            job = subprocess.Popen(command, stdout=log, stderr=log)
        while job.poll() is None:
            time.sleep(0.5)
            if self.scores_on_cpu:
                scorer.begin_those_in(self.job)
        if job.returncode:
            sys.exit(f"the job exited with {job.returncode}")
        self.log.log(f"the job held the card for {time.monotonic() - started:.0f} s")
        (result,) = results_in(*result_files(self.job))
        try:
            self.test.check(result)
        except InputError as refusal:
            self.log.log(f"as it should, 'smoke --collect' would refuse it: {refusal}")
        else:
            sys.exit("a job with stand-ins was not refused")
        return result.answers(self.plan)

    def keep(self, answers):
        result = Result.of(self.test.ticket, "", answers)
        Path(f"{self.path}.txt").write_text(result.text())
        Path(f"{self.path}.json.xz").write_bytes(recordings.dump(answers.served))

    def weights(self, setup):
        if setup.miniature:
            return fetch_served_model(self.settings, setup, self.log)
        return self.args.models / setup.model

    @property
    def reference(self):
        project = replace(PROJECT, runner_dir=self.job / "runner")
        variables = self.variables | {"OMP_WAIT_POLICY": "passive"}
        return Reference(partial(as_process, project, environment=variables), self.weights)

    def report(self, answers):
        record = self.test._judge(answers, self.test._subject.patches)
        ledger = Ledger(DIGEST).add(record, self.image.proofs(TARGET), Tester())
        verdict = judge(ledger, self.image).on(TARGET)
        runs = [run for each in answers.served for run in judge_job(*each)]
        passed = sum(run.status == "passed" for run in runs)
        lines = [f"== {self.path.name}: {verdict.outcome}, {passed} of {len(runs)} runs"]
        lines.append(str(record.times))
        lines.append(" ".join(f"{patch.name[:4]}:{patch.state}" for patch in record.patches))
        lines += (reason[:300] for reason in verdict.reasons if "patch" in reason)
        for run in runs:
            said, where = [*run.problems[:2], run.untested, *run.notes], run.job.setup.label
            lines += (f"  {run.name}, {where}, {run.status}: {text[:300]}" for text in said if text)
        for job, _ in answers.served:
            own = [each for run in runs if run.job is job and (each := run.report.reference)]
            largest = max((each.largest_difference for each in own), default=0)
            mean = max((each.mean_difference for each in own), default=0)
            lines.append(f"  {job.setup.label}: at most {largest:.2f}, and {mean:.3f} in the mean")
        print(time.strftime("%X"), "\n".join(dict.fromkeys(lines)), flush=True)
        with Path(f"{self.path}.calibration").open("w") as file, redirect_stdout(file):
            print_proposal(TARGET, needs_of(answers), load_defaults(PROJECT).margins["half"])


def run_trial(name, args):
    trial = Trial(name, args)
    scorer = ScorerBeside(trial.plan, trial.reference, trial.log)
    answers = trial.kept() or trial.serve(scorer)
    served = time.monotonic()
    print(time.strftime("%X"), f"{trial.path.name} has been served", flush=True)
    for job, seen in answers.served:
        trial.log.log(f"== the server of {job.setup.label} {seen.lost}")
        with trial.log.path.open("a") as log:
            print(*seen.log, seen.stacks, sep="\n", file=log)
    trial.keep(answers)
    if trial.scores_on_cpu:
        scorer.finish(answers)
    else:
        score(trial.plan, answers, trial.reference, trial.log)
    trial.log.log(f"the reference ended {time.monotonic() - served:.0f} s after the last server")
    trial.keep(answers)
    trial.report(answers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="+", metavar="TEST")
    parser.add_argument("--bundle", type=Path, required=True, help="what bundle.py wrote, unpacked")
    parser.add_argument("--models", type=Path, required=True, help="a folder of OWNER/NAME")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--card-gib", type=float, default=8.5, help="the card that a server sees")
    parser.add_argument("--gib", type=int, default=74, help="how much of the real card to share")
    args = parser.parse_args()
    args.bundle, args.models = args.bundle.absolute(), args.models.absolute()
    for folder in (args.out, args.bundle / "locks"):
        folder.mkdir(parents=True, exist_ok=True)
    for slot in range(args.gib):
        (args.bundle / "locks" / f"slot-{slot}").touch()
    for name in args.tests:
        multiprocessing.get_context("fork").Process(target=run_trial, args=(name, args)).start()


if __name__ == "__main__":
    main()
