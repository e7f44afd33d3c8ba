"""Runs on a real GPU, each with its scenario, in a form that the judge can be given again."""

import itertools
import json
import lzma

from rocm_images.smoke.job import SERVED_NAME, Job, Run, ServerSetup
from rocm_images.smoke.observed import Answer, Ending, Observed, Score
from rocm_images.smoke.scenarios.model import Margins, Scenario, Server
from rocm_images.smoke.scenarios.traffic import make_waves


def _plain(model):
    return model and model.model_dump(exclude_defaults=True)


def _entry(job, index, seen):
    """One run. Its requests are numbered from 0."""
    run = job.runs[index]
    numbers = dict(enumerate(sorted(request.id for request in run.requests)))
    return {
        "name": run.name,
        "seed": run.seed,
        "setup": vars(job.setup) | {"miniature": _plain(job.setup.miniature)},
        "scenario": _plain(run.scenario),
        "margins": _plain(run.margins),
        "reaches": run.reaches,
        "start": _plain(seen.start),
        "ending": _plain(seen.endings.get(index)),
        "lost": seen.lost,
        "answers": {n: _plain(seen.answers[i]) for n, i in numbers.items() if i in seen.answers},
        "scores": {n: _plain(seen.scores[i]) for n, i in numbers.items() if i in seen.scores},
    }


def pack(entries):
    """Four decimals are plenty beside margins for 16 bits."""
    rounded = json.loads(json.dumps(entries), parse_float=lambda text: round(float(text), 4))
    return lzma.compress(json.dumps(rounded, separators=(",", ":")).encode(), preset=2)


def dump(served):
    return pack([_entry(job, n, seen) for job, seen in served for n in range(len(job.runs))])


def load(content):
    return json.loads(lzma.decompress(content))


def replay(entry):
    """The job, of this one run, and what was seen of it."""
    name, scenario = entry["name"], Scenario(**entry["scenario"])
    steps = scenario.steps_on("gpu")
    waves = make_waves(steps, SERVED_NAME, f"{name} {entry['seed']}", itertools.count())
    server = Server(miniature=entry["setup"].get("miniature"))
    run = Run(name, scenario, server, Margins(**entry["margins"]), waves, reaches=entry["reaches"])
    seen = Observed(
        answers={int(n): Answer(**answer) for n, answer in entry["answers"].items()},
        scores={int(n): Score(**score) for n, score in entry["scores"].items()},
        start=entry["start"] and Ending(**entry["start"]),
        endings={0: Ending(**entry["ending"])} if entry["ending"] else {},
        lost=entry["lost"],
        done=True,
    )
    setup = ServerSetup(**entry["setup"] | {"miniature": server.miniature})
    return Job("gpu", setup, (run,), 0, 0), seen
