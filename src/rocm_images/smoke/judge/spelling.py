"""Checks that an answer's text is what its tokens spell, and that it ended for the reason given."""

from collections.abc import Iterator

from rocm_images.smoke.judge.answers import quote
from rocm_images.smoke.judge.contract import echoed, stop_strings
from rocm_images.smoke.observed import Answer, Score
from rocm_images.smoke.scenarios.traffic import SmokeRequest

# A token limit can cut a character in two, and a server may hold that half back.
_HALF_CHARACTER = "\ufffd"


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _rightful_texts(request: SmokeRequest, answer: Answer, score: Score) -> Iterator[str]:
    """Each text that the tokens may stand for, given how the answer ended."""
    kept = request.body.get("include_stop_str_in_output")
    if answer.finish_reason != "stop":
        yield score.text
        if score.text.endswith(_HALF_CHARACTER):
            # The tokens that are held back may begin with more, most often a space.
            yield score.text.rstrip(_HALF_CHARACTER).removesuffix(" ")
            if score.text_before_last is not None:
                yield score.text_before_last
        return
    cut = False
    for stop in stop_strings(request):
        start = score.text.find(stop)
        while start >= 0:
            cut = True
            yield score.text[: start + len(stop)] if kept else score.text[:start]
            start = score.text.find(stop, start + 1)
    if cut and not request.body.get("min_tokens"):
        return
    # The token that ends an answer is no part of its text.
    if kept or score.text_before_last is None:
        yield score.text
    else:
        yield score.text_before_last


def _was_parsed(request: SmokeRequest, answer: Answer) -> bool:
    hides_reasoning = request.body.get("include_reasoning") is False
    return bool(answer.reasoning or answer.tool_calls or hides_reasoning)


def text_problems(request: SmokeRequest, index: int, answer: Answer, score: Score) -> Iterator[str]:
    """Compares the text with the reference's decoding. A parser may only take parts out of it."""
    text = answer.text.removeprefix(echoed(request, index))
    if _was_parsed(request, answer):
        parts = [text, answer.reasoning]
        # A tool that the request names is not named again by the model.
        if not isinstance(request.body.get("tool_choice"), dict):
            parts += [call.name for call in answer.tool_calls]
        matches = all(_letters(part) in _letters(score.text) for part in parts)
    else:
        rightful = (
            each.rstrip(_HALF_CHARACTER) for each in _rightful_texts(request, answer, score)
        )
        matches = text.rstrip(_HALF_CHARACTER) in rightful
    if not matches:
        yield f"reads {quote(text)}, but its tokens read {quote(score.text)}"


def ending_problems(request: SmokeRequest, answer: Answer, score: Score) -> Iterator[str]:
    """Holds `finish_reason` against the end-of-sequence tokens and the stops that were reached."""
    if score.ends is None:
        return
    last = len(answer.token_ids) - 1
    ends = [] if request.body.get("ignore_eos") else score.ends
    if ends and ends[0] < last:
        yield f"goes on after the end-of-sequence token at {ends[0] + 1}: {quote(score.text)}"
    if last in ends and answer.finish_reason == "length":
        yield "ended with 'length' on an end-of-sequence token"
    stopped = (
        last in ends
        or answer.token_ids[-1] in (request.body.get("stop_token_ids") or ())
        or any(stop in score.text for stop in stop_strings(request))
        # A finished grammar ends an answer too, and so do a model's own stop tokens.
        or request.is_constrained
        or (answer.stop_reason.isdecimal() and not request.body.get("ignore_eos"))
    )
    if answer.finish_reason == "stop" and not stopped:
        yield f"ended with 'stop' where nothing stops it: {quote(score.text)}"


def piece_problems(request: SmokeRequest, index: int, answer: Answer) -> Iterator[str]:
    """Compares the text with the tokens that the server's own log-probabilities name."""
    text = answer.text.removeprefix(echoed(request, index))
    if not answer.pieces or not any(answer.pieces) or _was_parsed(request, answer):
        return
    if request.body.get("return_tokens_as_token_ids"):
        if answer.token_ids and answer.pieces != [f"token_id:{n}" for n in answer.token_ids]:
            yield f"names its tokens {quote(' '.join(answer.pieces))}, not by their ids"
        return
    # Tokens that hold part of a character have no name of their own, and special ones no text.
    spelt = "".join(answer.pieces)
    is_plain = (spelt + text).isascii() and "<" not in "".join(answer.pieces[:-1])
    if is_plain and not _letters(spelt).startswith(_letters(text)):
        yield f"reads {quote(text)}, but its log-probabilities name {quote(spelt)}"
