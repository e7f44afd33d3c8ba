"""The parts of an exported job that need no image. The GPUs and the servers are stand-ins."""

import json
import os
import threading

import pytest

from rocm_images.common.progress import Silent
from rocm_images.smoke import model_cache
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.observed import Answers, Observed, Served
from rocm_images.smoke.plan import plan_test
from rocm_images.smoke.scenarios.model import Scenario
from rocm_images.smoke.scoring.reference import Reference, score
from runner import exported, gpus, identity, transcript
from runner.seats import Seats
from support.staging import shipped_project


def server(ranks=1, **facts):
    place = {"label": "m", "weights": "models/0", "supplies": {}}
    test = {"environment": facts.pop("environment", {}), "memory": facts.pop("memory", None)}
    usual = {"obstacle": None, "alone": False, "optional": False, "decisive": True}
    usual |= {"guests": [], "seat": 0}
    return {"test": test, "place": place, "ranks": ranks, **usual, **facts}


@pytest.fixture
def order():
    return []


@pytest.fixture
def meeting():
    """Barriers, at one of which each of the first servers waits."""
    return []


@pytest.fixture
def run(tmp_path, monkeypatch, order, meeting):
    """Runs a job for gfx1100 on a host with these cards. Gives the cards of each server."""

    class Told:
        def __init__(self, command, environment, folder):
            self.cards = environment["HIP_VISIBLE_DEVICES"]
            self.event = environment.get("EVENT", "cards")
            assert environment["CUDA_VISIBLE_DEVICES"] == self.cards
            assert "HSA_OVERRIDE_GFX_VERSION" not in environment

        def gather(self, label, fill_pause):
            order.append(f"{label[:8]} begins")
            if meeting:
                meeting.pop().wait(60)
            fill_pause(60)
            order.append(f"{label[:8]} ends")
            return [{"event": self.event, "cards": self.cards}]

        def kill(self):
            pass

    def run_job(cards, servers, at_once=1, turns=()):
        image = {"site_packages": str(tmp_path), "environment": {}}
        job = {"ticket": {"target": "gfx1100"}, "image": image, "offline": {}, "command": []}
        job |= {"contents": identity.contents_mark(**image), "servers": servers}
        job["turns"] = turns or list(range(len(servers)))
        (tmp_path / "job.json").write_text(json.dumps(job))
        monkeypatch.setattr(gpus, "look", lambda *_: [gpus.Card(gfx, "X", 1, 1) for gfx in cards])
        result = exported.ExportedTest(tmp_path, tmp_path / "scratch", None).run(at_once)
        return [
            events[0].get("cards", events[0]["event"]) if events else None
            for events in result["servers"]
        ]

    for folder in ("scratch", "models/0"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr(exported, "Transcript", Told)
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0")
    return run_job


def test_servers_get_only_the_targets_cards_among_those_offered(run, meeting, monkeypatch):
    meeting += [threading.Barrier(2)] * 2
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5,7")
    servers = [server(), server(), server(2), server(4)]
    *alone, split, left_out = run(["gfx1036", "gfx1100", "gfx1100"], servers, at_once=8)
    assert (sorted(alone), split, left_out) == (["5", "7"], "5,7", None)


@pytest.mark.parametrize(
    ("at_once", "turns"), [(None, [1, 3, 3, 1, 2, 2]), (1, [1, 1, 2, 2, 3, 3])]
)
def test_a_guest_works_during_a_pause_unless_the_servers_are_limited(run, order, at_once, turns):
    assert run(["gfx1100"], [server(guests=[2]), server(), server()], at_once) == ["0"] * 3
    assert [int(line.split()[1]) for line in order] == turns


@pytest.mark.parametrize(("gibibytes", "has_room"), [(16, False), (24, True), (192, True)])
def test_a_server_lends_its_card_only_if_both_get_what_they_need(gibibytes, has_room):
    card = gpus.Card("gfx1100", "X", (gibibytes - 0.5) * 2**30, gibibytes * 2**30)
    share = gpus.share_beside_a_guest(card, 6, kept_free=2)
    assert bool(share) == has_room
    rest = card._replace(free=card.free - share * card.total - 2**30)
    assert gpus.share_of(rest, 6, kept_free=2) >= share


def test_servers_start_in_their_turns(run, order):
    run(["gfx1100"], [server(seat=5), server(), server(seat=5), server()], turns=[1, 2, 0, 3])
    assert [int(line.split()[1]) for line in order[::2]] == [2, 3, 1, 4]


def test_a_capability_shares_the_card_with_a_required_server(run, meeting, monkeypatch):
    monkeypatch.setattr(gpus, "share_for_a_seat", lambda *_: 0.5)
    meeting += [threading.Barrier(2)] * 2
    servers = [server(seat=5), server(seat=5, optional=True, decisive=False)]
    assert run(["gfx1100"], servers, at_once=2) == ["0", "0"]


def test_a_server_whose_speed_is_measured_has_no_company_on_any_card(run, order):
    run(["gfx1100"] * 3, [server(), server(alone=True), server()], at_once=3)
    assert [int(line.split()[1]) for line in order] == [1, 1, 2, 2, 3, 3]


def test_a_seat_is_on_the_emptiest_card_and_waits_until_there_is_room():
    seats, seated = Seats(["0", "1"]), threading.Event()

    def take_a_half():
        seats.take(1, 0.5, at_once=9)
        seated.set()

    taken = [seats.take(1, share, at_once=9) for share in (0.6, 0.3, 0.3)]
    assert [seat.cards for seat in taken] == [["0"], ["1"], ["1"]]
    threading.Thread(target=take_a_half).start()
    assert not seated.wait(0.2)
    seats.give_back(taken[1])
    assert seated.wait(60)


def test_no_capability_starts_after_a_required_server_was_lost(run):
    servers = [server(environment={"EVENT": "lost"}), server(optional=True, decisive=False)]
    assert run(["gfx1100"], servers) == ["0", None]


def test_a_host_with_another_card_cannot_run_it(run):
    with pytest.raises(exported.CannotRunError, match="needs a gfx1100 GPU, and sees gfx942"):
        run(["gfx942"], [server()])


@pytest.mark.parametrize(("decisive", "capability"), [(True, None), (False, "0")])
def test_capabilities_follow_unless_a_required_server_fell_short(run, decisive, capability):
    servers = [server(obstacle="no", decisive=decisive), server(optional=True, decisive=False)]
    assert run(["gfx1100"], servers) == ["untestable", capability]


def test_no_model_is_fetched_for_a_card_that_cannot_hold_it(run, monkeypatch):
    monkeypatch.delattr(exported.ExportedTest, "_copied")
    assert run(["gfx1100"], [server(memory=36, optional=True, decisive=False)]) == ["untestable"]


def test_a_frozen_runner_is_given_up_and_its_server_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(transcript, "_GRACE_SECONDS", 60)
    monkeypatch.setattr(transcript, "_LAST_WORDS_SECONDS", 0.1)
    frozen = """
import signal, subprocess, time
from runner.events import announce, emit
signal.signal(signal.SIGTERM, signal.SIG_IGN)
emit("server", group=subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
announce("prompting", -59.9)
time.sleep(600)
"""
    variables = os.environ | {"PYTHONPATH": str(shipped_project().runner_dir.parent)}
    # The server holds the output open, so this returns only when both have ended.
    seen = Observed.of(
        transcript.Transcript(["-c", frozen], variables, tmp_path).gather("it", print)
    )
    assert (seen.lost, seen.hung) == ("hang: no sign of life while prompting", True)


def test_answers_are_not_scored_with_another_revision_of_the_model(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(bytes(2**21))
    mark = identity.weights_mark(tmp_path)
    assert mark == model_cache.weights_mark(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(bytes(2**21 - 1) + b"1")

    scenarios = {"it": Scenario(format=1, traffic=[{"chat": "Hi"}])}
    plan = plan_test(shipped_project(), "cpu", None, scenarios, Overrides())
    events = [{"event": "weights", "mark": mark}, {"event": "answer", "id": 0}, {"event": "done"}]
    seen = Observed.of(events)
    score(
        plan, Answers([Served(plan.jobs[0], seen)]), Reference(None, lambda _: tmp_path), Silent()
    )
    assert "another revision" in seen.no_reference
