"""Reads the workflows' own `rocm-images` commands, so that tests can run them as written."""

import re
import shlex
from string import Template

import yaml

from support.projects import CHECKOUT

WORKFLOWS = CHECKOUT / ".github" / "workflows"


def load(name):
    return yaml.safe_load((WORKFLOWS / name).read_text())


def commands(workflow, job, expressions):
    """The job's arguments to rocm-images. `expressions` stands in for GitHub's `${{ }}` values."""
    definition = load(workflow)
    for step in definition["jobs"][job]["steps"]:
        program, *words = shlex.split(step.get("run", "-"))
        if program == "rocm-images":
            variables = {
                name: expressions[re.fullmatch(r"\$\{\{ (.*) \}\}", value)[1]]
                for name, value in (definition.get("env", {}) | step.get("env", {})).items()
            }
            arguments = [Template(word).substitute(variables) for word in words]
            registry = variables.get("ROCM_IMAGES_REGISTRY")
            yield [*arguments, "--registry", registry] if registry else arguments
