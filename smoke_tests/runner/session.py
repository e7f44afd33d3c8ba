"""One server, from its start to its end, and each scenario's traffic in turn."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from subprocess import Popen

from runner import gpus, identity, memory, miniatures, plainest
from runner.adapter import write_adapter
from runner.client import NETWORK_ERRORS, Client
from runner.events import announce, emit
from runner.forks import REFERENCE_IMPORTS, Forks
from runner.lines import LineWatch
from runner.responses import Json
from runner.server import Server
from runner.soak.rounds import Soak
from runner.waves import BUSY, Wave

_SETTLE_SECONDS = 10
_GUEST_BYTES = 7 * 2**30
_GUESTS_SECONDS = 24 * 3600  # They have deadlines of their own.
_QUIET_SECONDS = 5
_SHARE, _CACHE_SIZE = "--gpu-memory-utilization", "--kv-cache-memory-bytes"
_GENERATED = "vllm:generation_tokens_total"
_STEPS = "vllm:iteration_tokens_total_count"


class ServerLostError(Exception):
    """The server hung or died, so no more traffic can be sent."""


class HangError(ServerLostError):
    """The server is still there, but did not do its work in time."""


def _for_the_host(answer: Json) -> Json:
    more = [_for_the_host(choice) for choice in answer.get("more", ())]
    return {**answer, "prompt_length": len(answer.get("prompt_token_ids", ())), "more": more}


class Session:
    def __init__(self, job: Json, folder: Path) -> None:
        self.job, self.folder = job, folder
        self.client = Client(job["url"], job["request_seconds"], foreign=job["serve"] is None)
        self.watch = LineWatch(folder, job["site_packages"], job["changed_lines"], job["functions"])
        self.forks = Forks(wanted=job["start"] == "later")
        self.server: Server | None = None
        self.told_to_stop = self.has_lent = False
        self.guest_bytes: float = _GUEST_BYTES
        self.to_score = plainest.Unscored(job["for_the_plainest_path"])

    def wait(self, done: Callable[[], bool], seconds: float, late: str, every: float) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            if self.told_to_stop:
                raise ServerLostError("stopped by the host")
            if self.server and (code := self.server.exit_code()) is not None:
                raise ServerLostError(f"the server exited with code {code}")
            if time.monotonic() > deadline:
                raise HangError(late)
            time.sleep(every)

    def is_healthy(self) -> bool:
        try:
            return self.client.fetch("/health", timeout=5)[0] == 200
        except NETWORK_ERRORS:
            return False

    def claim_gpus(self) -> bool:
        """Looks at the GPUs, and gives the server its share of them unless it asks for its own."""
        if not self.job["gpus"]:
            return True
        need, kept_free = self.job["memory"], self.job["gpus"]["kept_free"]
        card = gpus.confirm(**self.job["gpus"], gibibytes=need, forks=self.forks)
        if not card:
            return False
        asks = any(argument.startswith(_SHARE) for argument in self.job["serve"])
        half = gpus.share_beside_a_guest(card, need, kept_free)
        self.job["lends"] &= half > 0 and not asks
        share = half if self.job["lends"] else gpus.share_of(card, need, kept_free)
        if need and any(argument.startswith(_CACHE_SIZE) for argument in self.job["serve"]):
            share = gpus.exact_share(card, need)  # vLLM then only checks that so much is free.
        self.guest_bytes += share * card.total  # An integrated GPU takes it from the host.
        if not asks:
            emit("output", line=f"the server gets {share:.3f} of each GPU's memory")
            self.job["serve"].append(f"{_SHARE}={share:.3f}")
        return True

    def await_helper(self, helper: Popen[bytes], what: str) -> None:
        try:
            late = f"hang: {what} took too long"
            self.wait(lambda: helper.poll() is not None, self.job["start_seconds"], late, 0.05)
        finally:
            helper.kill()
        if helper.returncode:
            raise ServerLostError(f"{what} failed")

    def write_miniature(self) -> None:
        """In a process that gives its memory back, and like the reference has no vLLM."""
        lent, folder = Path(self.job["weights"]), self.folder / "miniature"
        forks = Forks(wanted=self.job["start"] != "only", imports=REFERENCE_IMPORTS)
        self.await_helper(forks.start(miniatures.write, lent, folder), "writing the miniature")
        self.job["weights"] = str(folder)
        if self.job["seeded_by_vllm"]:
            self.job["serve"] += plainest.SEEDED

    def score_on_the_plainest_path(self) -> None:
        """This reference needs the card, so it follows the server here."""
        announce("starting the plainest path", self.job["start_seconds"])
        plainest.leave_rocm_settings_out()
        arguments = (self.job["weights"], self.job["serve"], self.to_score.answers)
        try:
            helper = self.forks.start(plainest.score_answers, *arguments)
            self.await_helper(helper, "the plainest path")
        except ServerLostError as lost:
            emit("no-reference", reason=str(lost), broken=True)

    def launch(self, forks: Forks) -> None:
        seconds, arguments = self.job["start_seconds"], [self.job["weights"], *self.job["serve"]]
        announce("starting the server", seconds)
        self.server = Server(arguments, self.folder, forks.environment())
        self.wait(self.is_healthy, seconds, f"hang: not ready within {seconds:g} s", 0.1)

    def launch_or_confirm_failure(self) -> None:
        """Only a start like a user's can fail an image, so a fork's failure is tried that way."""
        is_forked = self.forks.are_used
        try:
            self.launch(self.forks)
        except ServerLostError as lost:
            if not is_forked or self.told_to_stop or not self.server:
                raise
            self.server.stop()
            self.watch.take()
            emit("output", line=f"{lost}; starting it again without shared imports")
            emit("restart")
            self.launch(Forks(wanted=False))
            self.forks.give_up()

    def start(self) -> None:
        announce("starting the server", self.job["start_seconds"])
        emit("weights", mark=identity.weights_mark(Path(self.job["weights"])))
        if self.job["miniature"]:
            self.write_miniature()
        if self.job["adapter"]:
            folder = self.folder / "adapter"
            write_adapter(Path(self.job["weights"]), folder)
            self.job["serve"] += ["--enable-lora", f"--lora-modules={self.job['adapter']}={folder}"]
        self.launch_or_confirm_failure()
        if self.job["start"] == "first":
            threading.Thread(target=self.forks.prepare, args=[self.folder], daemon=True).start()

    def lend_the_card(self, seconds: float) -> float:
        """Lets other servers work while this one is idle. Gives the seconds that it still owes."""
        if not self.job["lends"] or (memory.free_bytes() or 0) < self.guest_bytes:
            return seconds
        announce("idle, while other servers work", _GUESTS_SECONDS)
        end, self.has_lent = time.monotonic() + seconds, True
        emit("idle", seconds=seconds)
        self.wait(lambda: not self.has_lent, _GUESTS_SECONDS, "the pause did not end", 0.1)
        # The card, too, falls idle before the next request.
        return max(end - time.monotonic(), _QUIET_SECONDS)

    def pause(self, seconds: float) -> None:
        announce(f"idle for {round(seconds, 1):g} s", seconds)
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() >= end, seconds + 60, "the pause did not end", 0.05)

    def send_together(self, requests: list[Json]) -> Wave:
        seconds = self.job["request_seconds"] + max(r["delay"] for r in requests)
        seconds += max(
            (r["body"]["seconds"] for r in requests if r["path"] == "command"), default=0
        )
        announce(f"{len(requests)} requests at once" if requests[1:] else "prompting", seconds)
        errors = []

        def report(request: Json, answer: Json) -> None:
            errors.append("error" in answer)
            emit("answer", id=request["id"], **_for_the_host(answer))
            self.to_score.add(request["id"], answer)

        wave = Wave(requests, self.client, self.job)
        wave.start(report)
        late = f"hang: no answer within {seconds:g} s"
        if len(requests) > 1:
            late += f" to {len(requests)} requests at once"
        self.wait(wave.is_over, seconds, late, 0.01)
        if any(errors) and self.server and not self.is_healthy():
            raise ServerLostError("the server died")
        return wave

    def rises(self, before: dict[str, float], wanted: dict[str, float]) -> dict[str, float]:
        """How far each metric has risen. vLLM counts a step only after it has sent its tokens."""
        for _ in range(10):
            now = self.client.counters(list(wanted))
            risen = {name: value - before.get(name, 0) for name, value in now.items()}
            if all(value >= wanted[name] for name, value in risen.items()):
                break
            time.sleep(0.1)
        return risen

    def bring_about(self, wave: Json) -> str:
        """Sends a wave, and its longer spares while the server is too quick. Says what is amiss."""
        for requests in [wave["requests"], *wave["spares"]]:
            wanted = wave["counters"]
            before = self.client.counters(list(wanted))
            shortfall = self.send_together(requests).shortfall(wave["overlap"])
            if wanted:
                risen = self.rises(before, wanted)
                short = [name for name, least in wanted.items() if risen.get(name, 0) < least]
                shortfall = f"{short[0]} did not rise by {wanted[short[0]]:g}" if short else ""
            if not shortfall:
                break
            emit("output", line=shortfall)
        return shortfall

    def work_left_over(self) -> Json:
        """Waits for the server to drop what its clients left, and says what it went on with."""
        announce("waiting for the server to go idle", _SETTLE_SECONDS)
        deadline = time.monotonic() + _SETTLE_SECONDS
        steps = self.client.counters([_STEPS]).get(_STEPS, 0)
        while True:
            metrics = self.client.counters([*BUSY, _GENERATED, _STEPS])
            busy = sum(metrics.get(name, 0) for name in BUSY)
            if not busy or time.monotonic() > deadline:
                return {
                    "still_busy": busy,
                    "generated": metrics.get(_GENERATED, 0),
                    "steps_for_nobody": metrics.get(_STEPS, steps) - steps,
                }
            time.sleep(0.2)

    def run_scenario(self, index: int, scenario: Json) -> None:
        emit("begin", run=index, name=scenario["name"])
        started = time.monotonic()
        before = self.client.counters(list(scenario["counters"]))
        # At an endpoint, other clients' requests would count too.
        follows_hang_ups = self.server and scenario["hangs_up"]
        generated = self.client.counters([_GENERATED]).get(_GENERATED, 0) if follows_hang_ups else 0
        shortfalls, soak = [], None
        if scenario["soak"] and self.server:
            soak = Soak(self, scenario["soak"], self.server)
        with soak.aged_and_busy() if soak else nullcontext():
            for wave in scenario["waves"]:
                if wave["pause"]:
                    seconds = wave["pause"]
                    self.pause(self.lend_the_card(seconds) if wave["long_pause"] else seconds)
                if shortfall := self.bring_about(wave):
                    shortfalls.append(shortfall)
        left_over = {}
        if follows_hang_ups:
            left_over = self.work_left_over()
            left_over["generated"] -= generated
        emit(
            "end",
            run=index,
            counters=self.rises(before, scenario["counters"]),
            seconds=time.monotonic() - started,
            shortfalls=shortfalls,
            soaked=soak and soak.report(),
            **self.watch.take(),
            **left_over,
        )

    def serve_traffic(self) -> None:
        kills = memory.kills()
        started = time.monotonic()
        try:
            if self.job["serve"] is not None:
                self.start()
            emit(
                "ready",
                seconds=time.monotonic() - started,
                is_first=bool(self.server) and self.job["start"] != "later",
                measurable=self.watch.measurable,
                max_model_len=self.client.longest_sequence() if self.server else 0,
                **self.watch.take(),
            )
            for index, scenario in enumerate(self.job["runs"]):
                self.run_scenario(index, scenario)
        except ServerLostError as lost:
            stacks = self.server.stacks() if self.server else ""
            emit(
                "lost",
                reason=str(lost),
                hung=isinstance(lost, HangError),
                stacks=stacks,
                killed_for_memory=memory.kills() > kills,
            )
        finally:
            if self.server:
                self.server.stop()
        if self.to_score.answers:
            self.server = None
            self.score_on_the_plainest_path()
