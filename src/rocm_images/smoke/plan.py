"""The first step of a test: which servers to start, and which scenarios each one serves."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rocm_images.common.redaction import learn_named
from rocm_images.plan.image import CarriedComponent
from rocm_images.plan.matrix import AITER, AITER_RADEON, Margins, Target
from rocm_images.plan.project import Project
from rocm_images.smoke.job import (
    CACHE_SIZE,
    SERVED_NAME,
    Job,
    Overrides,
    Run,
    ServerSetup,
    SmokePlan,
    platform_of,
)
from rocm_images.smoke.scenarios import runners
from rocm_images.smoke.scenarios.files import load_defaults, usual_margins
from rocm_images.smoke.scenarios.model import Defaults, PlatformDefaults, Scenario, Server
from rocm_images.smoke.scenarios.steps import Platform
from rocm_images.smoke.scenarios.traffic import make_waves

ENDPOINT: Platform = "endpoint"

Scenarios = Mapping[str, Scenario]
Components = Mapping[str, CarriedComponent]


def _by_runner(server: Server, platform: Platform) -> Iterator[Server]:
    """The server once for each of its model runners."""
    for runner in dict.fromkeys(server.runners if platform == "gpu" else Server().runners):
        environment = dict(server.environment)
        if runner != "default":
            environment[runners.VARIABLE] = runners.SETTINGS[runner]
        yield server.model_copy(update={"runners": (runner,), "environment": environment})


def _sized_servers(scenario: Scenario, platform: Platform) -> list[tuple[Server, int]]:
    own = (server for server in scenario.servers if platform in server.only)
    servers = (each for server in own for each in _by_runner(server, platform))
    return [(server, size) for server in servers for size in server.parallel]


def offers_of(target: str, facts: Target | None, components: Components | None = None) -> set[str]:
    """The `needs` that a target meets, in an image that is known to carry these components."""
    has_aiter = facts is not None and facts.aiter
    carried = (components or {}).get(AITER)
    offered = {
        "gpu": platform_of(target) == "gpu",
        "flash-attention": platform_of(target) == "gpu",
        "fp8": facts is not None and facts.fp8,
        AITER: has_aiter,
        AITER_RADEON: not has_aiter and carried is not None and target in carried.gfx,
    }
    return {need for need, is_met in offered.items() if is_met}


def why_not_offered(scenario: Scenario, target: str, offers: Collection[str]) -> str:
    """Says why no host of the target can run the scenario, if none can."""
    platform = platform_of(target)
    for need in scenario.needs:
        if need not in offers:
            return f"it needs {need}, which {target} lacks"
    if not scenario.servers or not scenario.traffic:
        return "it has no server or no traffic for this vLLM release and target"
    if not scenario.steps_on(platform) or not _sized_servers(scenario, platform):
        return f"it has no server or no traffic for the {platform} platform"
    return ""


def _sized(base: PlatformDefaults, server: Server, o: Overrides) -> dict[str, Any]:
    """A server's `cache` suits only the model and the length that it was written for."""
    if not server.cache or o.model or "max-model-len" in o.arguments:
        return {}
    return base.cache_arguments | {CACHE_SIZE: round(server.cache * 2**30)}


def _setup(
    defaults: Defaults, platform: Platform, server: Server, size: int, o: Overrides
) -> ServerSetup:
    base = defaults.of(platform)
    model = o.model or server.own_model or base.model
    miniature = None if o.model else server.miniature
    of_model = base.miniature_arguments if miniature else defaults.model_arguments.get(model, {})
    sized = _sized(base, server, o) if platform == "gpu" else {}
    arguments = {**base.arguments, **of_model, **sized, **server.arguments, **o.arguments}
    usual = base.environment | (base.miniature_environment if miniature else {})
    environment = {**usual, **server.environment, **o.environment}
    learn_named(arguments)
    learn_named(environment)
    given = {name: value for name, value in arguments.items() if value is not None}
    return ServerSetup(model, given, environment, size, server.adapter, miniature, server.split)


def setups_of(
    scenario: Scenario, defaults: Defaults, platform: Platform, overrides: Overrides
) -> list[ServerSetup]:
    """All the servers that get traffic from the scenario, on a host of any size."""
    if not scenario.steps_on(platform):
        return []
    servers = _sized_servers(scenario, platform)
    return [_setup(defaults, platform, server, size, overrides) for server, size in servers]


def _margins(defaults: Defaults, server: Server, setup: ServerSetup) -> Margins:
    usual = defaults.margins["half" if setup.rounds else "float32"]
    return server.own_margins(rounds=setup.rounds) or usual


def _reaches(server: Server, setup: ServerSetup) -> tuple[str, ...]:
    """A model runner that was asked for has to show that it ran."""
    runner = runners.forced_by(setup.environment)
    if runner and server.runners != ("default",):
        return (*server.reaches, runners.PROOFS[runner])
    return server.reaches


def _memory(base: PlatformDefaults, server: Server, overrides: Overrides) -> float | None:
    """What a server needs. That is unknown for a model that came without `memory`."""
    if overrides.model:
        return None
    if server.own_model:
        return server.memory
    return server.memory or base.memory


def _repeats(one: Run, other: Run) -> bool:
    """Whether two runs on one server would do the same, as when --model makes two servers one."""
    blank = {"model": None, "memory": None, "cache": None, "only": ()}
    first, second = (run.server.model_copy(update=blank) for run in (one, other))
    return one.name == other.name and first == second


def _cheapest_first(runs: Sequence[Run]) -> tuple[Run, ...]:
    return tuple(sorted(runs, key=lambda r: (not r.scenario.first, r.has_common_forms, r.cost)))


def _common_forms(
    run: Run, defaults: Defaults, platform: Platform, numbers: Iterator[int]
) -> Iterator[Run]:
    """A second run under the scenario's name, so that a failure is that of the server's owner."""
    chats = not run.server.miniature or run.server.miniature.chats
    forms = Scenario(format=1, traffic=[s for s in defaults.common_forms if chats or not s.chat])
    if run.server.gets_common_forms:
        waves = make_waves(forms.steps_on(platform), SERVED_NAME, f"{run.name} {run.seed}", numbers)
        server = run.server.model_copy(update={"log_contains": ()})
        yield replace(
            run, scenario=forms, server=server, waves=waves, reaches=(), has_common_forms=True
        )


def _later_passes(
    runs: Sequence[Run], platform: Platform, o: Overrides, numbers: Iterator[int]
) -> Iterator[Run]:
    for seed, run in itertools.product(range(o.seed + 1, o.seed + o.passes), runs):
        steps = run.scenario.steps_on(platform)
        waves = make_waves(steps, SERVED_NAME, f"{run.name} {seed}", numbers)
        yield replace(run, waves=waves, seed=seed)


def plan_jobs(
    scenarios: Scenarios,
    defaults: Defaults,
    platform: Platform,
    overrides: Overrides,
    numbers: Iterator[int] | None = None,
) -> list[Job]:
    """Plans a job for each server, in the order that finds a fault soonest.

    Equal servers are shared, but each has at most one scenario that must come first. The server
    with the most scenarios is started first, and on each the cheapest go first. `numbers` are for
    the requests.
    """
    groups: list[tuple[ServerSetup, list[Run]]] = []
    numbers, base, seed = numbers or itertools.count(), defaults.of(platform), overrides.seed
    for name, scenario in sorted(scenarios.items(), key=lambda item: not item[1].first):
        for server, size in _sized_servers(scenario, platform):
            setup = _setup(defaults, platform, server, size, overrides)
            waves = make_waves(scenario.steps_on(platform), SERVED_NAME, f"{name} {seed}", numbers)
            margins = _margins(defaults, server, setup)
            memory, reaches = _memory(base, server, overrides), _reaches(server, setup)
            run = Run(name, scenario, server, margins, waves, memory, setup.rounds, reaches, seed)
            run = replace(run, usual_margins=usual_margins(name, setup.model, setup.rounds))
            shared = next((runs for other, runs in groups if other == setup), None)
            if any(_repeats(other, run) for other in shared or ()):
                continue
            own = [run, *_common_forms(run, defaults, platform, numbers)]
            if shared is None or scenario.first:
                groups.append((setup, own))
            else:
                shared += own
    start = overrides.start_seconds or base.start_seconds
    request = overrides.request_seconds or base.request_seconds
    jobs = []
    for setup, runs in sorted(groups, key=lambda group: -len(group[1])):
        ordered = _cheapest_first(runs)
        ordered += tuple(_later_passes(ordered, platform, overrides, numbers))
        jobs.append(Job(platform, setup, ordered, start, request, overrides.fail_fast))
    return jobs


def plan_test(
    project: Project,
    target: str,
    release: str | None,
    scenarios: Scenarios,
    overrides: Overrides,
    capabilities: Scenarios | None = None,
    known_issues: Collection[str] = (),
    lacks: Collection[str] = (),
    components: Components | None = None,
) -> SmokePlan:
    """Known issues and capabilities get servers of their own, so that none spoils a scenario.

    `lacks` has the components that the image is known to be without, and `components` those
    that it is known to carry.
    """
    facts, defaults = project.matrix.targets.get(target), load_defaults(project)
    if facts and facts.margins:
        margins = defaults.margins | {"half": facts.margins}
        defaults = defaults.model_copy(update={"margins": margins})
    capabilities, numbers = capabilities or {}, itertools.count()
    offers = offers_of(target, facts, components).difference(lacks)
    fitted = {
        name: each.for_release(release).with_offers(offers).soaking_for(overrides.soak_seconds)
        for name, each in {**scenarios, **capabilities}.items()
    }
    refusals = {name: why_not_offered(each, target, offers) for name, each in fitted.items()}

    def jobs_of(names: Collection[str], overrides: Overrides) -> list[Job]:
        offered = {name: fitted[name] for name in names if not refusals[name]}
        return plan_jobs(offered, defaults, platform_of(target), overrides, numbers)

    patient = replace(overrides, fail_fast=False)
    jobs = jobs_of([name for name in scenarios if name not in known_issues], overrides)
    for name in (name for name in scenarios if name in known_issues):
        jobs += jobs_of([name], patient)
    apart = [[name] for name in capabilities if name in known_issues]
    for names in [[name for name in capabilities if name not in known_issues], *apart]:
        jobs += (replace(job, optional=True) for job in jobs_of(names, patient))
    return SmokePlan(
        target,
        jobs,
        {name: refusals[name] for name in scenarios},
        {name: refusals[name] for name in capabilities},
        known_issues,
        overrides.run_seconds,
    )


def plan_endpoint(
    project: Project, model: str, scenarios: Scenarios, overrides: Overrides
) -> SmokePlan:
    """Plans the traffic for a server that is already running."""
    numbers, defaults, runs = itertools.count(), load_defaults(project), []
    refusals = dict.fromkeys(scenarios, "it has no traffic for an endpoint")
    for name, scenario in sorted(scenarios.items(), key=lambda item: not item[1].first):
        waves = make_waves(scenario.steps_on(ENDPOINT), model, f"{name} {overrides.seed}", numbers)
        if scenario.soak:
            refusals[name] = "a soak has to look inside the server"
        elif waves:
            own = next((s.margins for s in scenario.servers if s.margins), None)
            runs.append(Run(name, scenario, Server(), own or defaults.margins["half"], waves))
            refusals[name] = ""
    seconds = overrides.request_seconds or defaults.gpu.request_seconds
    job = Job(ENDPOINT, ServerSetup(model), _cheapest_first(runs), 0, seconds, overrides.fail_fast)
    return SmokePlan(ENDPOINT, [job], refusals, seconds=overrides.run_seconds)
