"""Runs a whole exported test inside the image, and writes the result for 'smoke --collect'."""

import argparse
import base64
import gzip
import itertools
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from runner import gpus, identity, memory
from runner.responses import Json
from runner.seats import Seat, Seats
from runner.transcript import Transcript

BEGIN, END = "-----BEGIN-ROCM-IMAGES-RESULT-----", "-----END-ROCM-IMAGES-RESULT-----"

_CORES_A_SERVER = 4
_CORES_A_SHARER, _BYTES_A_SHARER = 4 / 3, 10 * 2**30
_VISIBLE = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_DOWNLOAD = """
import json, sys, huggingface_hub as hub
asked = json.loads(sys.argv[1])
config = hub.hf_hub_url(asked["repo_id"], "config.json", revision=asked["revision"])
hub.snapshot_download(**asked | {"revision": hub.get_hf_file_metadata(config).commit_hash})
"""


class CannotRunError(Exception):
    """This place cannot run the test, which says nothing of the image."""


def _lacking(reason: str) -> list[Json]:
    return [{"event": "untestable", "reason": reason}]


class ExportedTest:
    def __init__(self, folder: Path, scratch: Path, models: Path | None) -> None:
        self.job: Json = json.loads((folder / "job.json").read_bytes())
        self._folder, self._scratch, self._models = folder, scratch, models or scratch / "models"
        (scratch / "caches").mkdir()
        first = "first" if self.job["servers"][1:] else "only"
        self._starts = itertools.chain([first], itertools.repeat("later"))
        self._waiting: dict[int, Json] = {}
        self._events: dict[int, list[Json]] = {}
        self._may_lend, self._host_bytes = False, memory.free_bytes() or 0
        self._live: list[Transcript] = []
        self._homes: dict[tuple[str, ...], Path] = {}
        # No variable of this host may change what the image does, but for its choice of GPUs.
        chosen = {name: os.environ.get(name) for name in ("ROCR_VISIBLE_DEVICES", *_VISIBLE)}
        self._environment = self.job["image"]["environment"] | {"HOME": str(scratch)}
        self._environment |= {name: value for name, value in chosen.items() if value is not None}
        self.contents = identity.contents_mark(**self.job["image"])
        if self.contents != self.job["contents"]:
            raise CannotRunError(f"this is not the image {self.job['reference']}")
        self._largest: gpus.Card | None = None
        self.product, self.cards = self._find_cards()

    def _find_cards(self) -> tuple[str, list[str]]:
        """The target's GPUs, by the names that make each visible."""
        target = self.job["ticket"]["target"]
        if target == "cpu":
            return "CPU", []
        try:
            cards = gpus.look([], self._environment)
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise CannotRunError(f"the job cannot use its GPUs: {error}") from error
        listed = next(filter(None, map(self._environment.get, _VISIBLE)), "")
        names = listed.split(",") if listed else map(str, range(len(cards)))
        ours = {name: c.product for name, c in zip(names, cards, strict=False) if c.gfx == target}
        if not ours:
            seen = ", ".join(card.gfx for card in cards) or "no GPU"
            raise CannotRunError(f"the job needs a {target} GPU, and sees {seen}")
        self._largest = max((c for c in cards if c.gfx == target), key=lambda c: c.total)
        return next(iter(ours.values())), list(ours)

    @property
    def ranks(self) -> int:
        return len(self.cards) or int(self.job["cpu_ranks"])

    def _download(self, model: Json) -> str:
        """Only this step reaches the network, and only it gets the host's variables."""
        folder = self._models / "@".join(filter(None, [model["repo_id"], model["revision"]]))
        if (folder / "config.json").is_file():
            return str(folder)
        print(f"fetching {model['repo_id']}", flush=True)
        # Plain files, since vLLM refuses a model whose links lead out of its folder.
        draft = folder.with_name(f".{uuid.uuid4().hex}")
        asked = json.dumps(model | {"local_dir": str(draft)})
        quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        quiet["HF_XET_CACHE"] = str(self._scratch / "xet")
        command = [sys.executable, "-I", "-c", _DOWNLOAD, asked]
        done = subprocess.run(command, env=os.environ | quiet, capture_output=True, text=True)
        if not done.returncode:
            with suppress(OSError):  # Another job may have been quicker.
                draft.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
        if not (folder / "config.json").is_file():
            # Its message may quote a signed URL, so only its kind is shown.
            kind = done.stderr.strip().rpartition("\n")[2].partition(":")[0][:80]
            hint = "check the network and HF_TOKEN, or export the job with --copy-models"
            raise CannotRunError(f"{model['repo_id']} could not be downloaded ({kind}): {hint}")
        return str(folder)

    def _copied(self, name: str) -> str:
        if not (self._folder / name).is_dir():
            raise CannotRunError(f"the job's folder lacks {name}")
        return str(self._folder / name)

    def _prepare(self, server: Json) -> Json | list[Json]:
        """What the runner reads, or the events of a server that cannot run."""
        if self._largest and server["test"]["memory"]:
            # Before its model is fetched, which is in vain and may fail.
            lack = gpus.shortage(self._largest, server["test"]["memory"])
            if lack["too_large"] and not gpus.share_of(self._largest, server["test"]["memory"]):
                return [{"event": "untestable", **lack}]
        if server["obstacle"]:
            return _lacking(server["obstacle"])
        place, model = server["place"], server["place"]["weights"]
        try:
            weights = self._copied(model) if isinstance(model, str) else self._download(model)
            supplies = {name: self._copied(path) for name, path in place["supplies"].items()}
        except CannotRunError as error:
            if not server["optional"]:
                raise
            return _lacking(str(error))
        found = {"weights": weights, "supplies": supplies, "caches": str(self._scratch / "caches")}
        return {**server["test"], **place, **found}

    def _guests_of(self, number: int) -> list[int]:
        guests = self.job["servers"][number]["guests"] if self._may_lend else ()
        return [guest for guest in guests if guest in self._waiting]

    def _serve(self, number: int, cards: list[str]) -> None:
        """Serves a job, unless it has been another's guest."""
        if not (job := self._waiting.pop(number, None)):
            return
        guests_seconds = 0.0

        def fill_pause(seconds: float) -> None:
            nonlocal guests_seconds
            begun = time.monotonic()
            for guest in self._guests_of(number):
                if time.monotonic() < begun + seconds:
                    self._serve(guest, cards)
            guests_seconds += time.monotonic() - begun

        job |= {"start": next(self._starts), "lends": bool(self._guests_of(number))}
        # The servers of the same cards share a home, and so their templates.
        home = self._homes.setdefault(tuple(cards), self._scratch / str(number))
        home.mkdir(exist_ok=True)
        job_file = home / f"job-{number}.json"
        job_file.write_text(json.dumps(job))
        environment = self._environment | self.job["offline"] | job["environment"]
        environment |= {"HOME": str(home), "TMPDIR": str(home)}
        environment |= dict.fromkeys(_VISIBLE if cards else (), ",".join(cards))
        command = [*self.job["command"], str(self._folder), str(job_file)]
        label = f"server {number + 1} of {len(self.job['servers'])}"
        print(f"{label}: starting {job['label']}", flush=True)
        started, transcript = time.monotonic(), Transcript(command, environment, home)
        self._live.append(transcript)
        events = transcript.gather(label, fill_pause)
        if any(event.get("hung") or event["event"] == "lingers" for event in events):
            self._homes.pop(tuple(cards), None)  # It may have been killed with a lock held.
        machine = identity.machine_mark([platform.node(), os.cpu_count(), self.product])
        seconds = time.monotonic() - started - guests_seconds
        self._events[number] = [*events, {"event": "held", "seconds": seconds, "machine": machine}]

    def _admit(self, number: int) -> None:
        server = self.job["servers"][number]
        if server["ranks"] <= self.ranks:
            prepared = self._prepare(server)
            if isinstance(prepared, list):
                self._events[number] = prepared
            else:
                self._waiting[number] = prepared

    def _is_hopeless(self) -> bool:
        ended = dict(self._events)
        decisive = (each for n, each in ended.items() if self.job["servers"][n]["decisive"])
        return any(e["event"] in ("lost", "untestable") for each in decisive for e in each)

    def _take_a_seat(self, seats: Seats, server: Json, at_once: int | None) -> Seat:
        cores, share = len(os.sched_getaffinity(0)), 1.0
        room = min(len(self.cards), cores // _CORES_A_SERVER)
        if self._largest and server["seat"]:
            share = gpus.share_for_a_seat(self._largest, server["seat"])
            room = int(min(cores / _CORES_A_SHARER, self._host_bytes / _BYTES_A_SHARER))
        return seats.take(server["ranks"], share, 1 if server["alone"] else at_once or max(1, room))

    def _serve_all(self, threads: ThreadPoolExecutor, at_once: int | None) -> None:
        """A capability's model is fetched while the servers before it run."""
        seats, started = Seats(self.cards), []

        def serve_on(seat: Seat, number: int) -> None:
            try:
                if not self.job["servers"][number]["optional"] or not self._is_hopeless():
                    self._serve(number, seat.cards)
            finally:
                seats.give_back(seat)

        for number in self.job["turns"]:
            server = self.job["servers"][number]
            if server["optional"] and not self._is_hopeless():
                self._admit(number)
            if number in self._waiting:
                seat = self._take_a_seat(seats, server, at_once)
                started.append(threads.submit(serve_on, seat, number))
                if server["alone"]:
                    started[-1].result()
        for each in started:
            each.result()

    def run(self, at_once: int | None) -> Json:
        servers, events = self.job["servers"], self._events
        self._may_lend = not at_once
        threads = ThreadPoolExecutor(max(1, len(servers)))
        try:
            for number in (n for n, server in enumerate(servers) if not server["optional"]):
                self._admit(number)
            self._serve_all(threads, at_once)
        finally:
            threads.shutdown(wait=False)
            self._waiting.clear()  # None is to become a guest.
            for transcript in self._live:
                transcript.kill()
        driver = Path("/sys/module/amdgpu/version")
        host = {"product": self.product, "count": len(self.cards), "kernel": platform.release()}
        if self.cards and driver.exists():
            host["driver"] = driver.read_text().strip()
        return {
            "format": 1,
            "ticket": self.job["ticket"],
            "test": identity.mark_of_test([server["test"] for server in servers]),
            "contents": self.contents,
            "finished": datetime.now(timezone.utc).isoformat(),  # noqa: UP017 (Python 3.10)
            "host": host,
            "ranks": self.ranks,
            "servers": [events.get(number, []) for number in range(len(servers))],
        }


def _as_text(result: Json) -> str:
    """Short lines, so that it survives a log."""
    packed = base64.encodebytes(gzip.compress(json.dumps(result).encode())).decode()
    return f"{BEGIN}\n{packed}{END}\n"


def _run(folder: Path, args: argparse.Namespace) -> None:
    path = (args.out or folder) / f"result-{uuid.uuid4().hex[:8]}.txt"
    with tempfile.TemporaryDirectory(prefix="j", ignore_cleanup_errors=True) as scratch:
        test = ExportedTest(folder, Path(scratch), args.models and args.models.absolute())
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)
        if not args.print and not os.access(path.parent, os.W_OK):
            raise CannotRunError(f"{path.parent} cannot be written to: name another with --out")
        text = _as_text(test.run(args.servers))
    if args.print:
        print(text, end="")
    else:
        path.write_text(text)
        print(f"Wrote {path.name}. Give it to 'rocm-images smoke --collect', which judges it.")


def main(folder: str, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="run.sh", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="where the result goes (default: this folder)")
    add("--print", action="store_true", help="print the result in place of writing it")
    add("--models", type=Path, metavar="DIR", help="where to look for models and keep downloads")
    add("--servers", type=int, metavar="N", help="how many may run side by side")
    args = parser.parse_args(arguments)
    if args.servers is not None and args.servers < 1:
        parser.error("--servers must be 1 or more")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        _run(Path(folder).absolute(), args)
    except (CannotRunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(3)
