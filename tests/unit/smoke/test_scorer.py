"""How many references run at once. A stand-in takes the place of each."""

import threading
from types import SimpleNamespace

import pytest

from rocm_images.common.progress import Silent
from rocm_images.smoke import host
from rocm_images.smoke.observed import Answers, Observed, Score, Served
from rocm_images.smoke.scoring import scorer
from rocm_images.smoke.scoring.cache import ScoreCache


def host_with(cores, gibibytes):
    facts = SimpleNamespace(cores=cores, memory_bytes=gibibytes * 2**30)
    return SimpleNamespace(engine=SimpleNamespace(facts=lambda: facts))


@pytest.mark.parametrize(
    ("cores", "gibibytes", "count"), [(2, 16, 1), (16, 32, 1), (16, 125, 3), (192, 2048, 4)]
)
def test_only_a_host_with_the_cores_and_the_memory_runs_several(cores, gibibytes, count):
    assert host.references_at_once(host_with(cores, gibibytes)) == count


@pytest.mark.parametrize(
    ("cores", "rounds"), [(2, [["a", "b", "short"]]), (16, [["a"], ["b"], ["short"], ["short"]])]
)
def test_several_score_side_by_side_and_what_failed_there_is_scored_again_alone(
    monkeypatch, cores, rounds
):
    meeting, seen_rounds = threading.Barrier(3), []

    def score(plan, answers, reference, progress):
        seen_rounds.append([job for job, _ in answers.served])
        answers.reused_scores += len(answers.served)
        if threading.current_thread() is not threading.main_thread():
            meeting.wait(60)
            if answers.served[0].job == "short":
                answers.served[0].seen.no_reference = "no memory"

    monkeypatch.setattr(scorer, "score", score)
    answers = Answers([Served(name, Observed()) for name in ("a", "b", "short")])
    with scorer.Scorer(host_with(cores, 125), None, None, Silent()) as references:
        references.finish(answers)
    assert sorted(seen_rounds) == rounds
    assert answers.reused_scores == 3
    assert not any(seen.no_reference for _, seen in answers.served)


def test_two_references_of_one_model_keep_each_others_scores(tmp_path):
    path = tmp_path / "scores.json"
    first, second = ScoreCache(path), ScoreCache(path)
    first.keep({"a": Score(logprobs=[-1])})
    second.keep({"b": Score(logprobs=[-2])})
    assert [ScoreCache(path).get(key).logprobs for key in "ab"] == [[-1], [-2]]
