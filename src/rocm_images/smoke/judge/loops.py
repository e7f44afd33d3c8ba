"""Finds text that repeats more often than its kind has reason to."""

import re
import unicodedata

_LONGEST_UNIT = 48
_RUN = re.compile(rf"(.{{1,{_LONGEST_UNIT}}}?)\1{{2,}}", re.DOTALL)
_DRAWING = re.compile(r"[-=_#*~+.:|/\\^\s\u00b7\u2010-\u2015\u2026\u2500-\u259f]+")
_DATA = re.compile(r"""[\d()\[\]{}"|&]|\b(?:null|None|[Tt]rue|[Ff]alse)\b""")
_BRACKETS = re.compile(r"""[()\[\]{}"',\s]+""")

# The most repeats that ordinary text has of each kind of unit.
_WORDS = 7
_PHRASES = 3
_PUNCTUATION = 7
_DIGITS = 9
_VALUES = 32
_BLANK_LINES = 15
_ON_REQUEST = 48
_LINE_WIDTH = 200
# No ordinary text repeats itself exactly for this many characters, whatever the unit.
_ENDLESS = 600


def _allowed_drawing(text: str, run: re.Match[str]) -> int:
    """Rules, borders and padding fit a line, and do not trail off from a word."""
    unit = run[1]
    if "\n" in unit:
        return _BLANK_LINES
    trails_off = text[run.start() - 1 : run.start()].isalpha() and run.end() == len(text)
    return _VALUES if trails_off else _LINE_WIDTH // len(unit)


def _allowed_digits(text: str, run: re.Match[str]) -> int:
    """Part of a longer number may repeat, as in 0.333 or a googol. So may a 16-bit word."""
    before, after = text[max(0, run.start() - 2) : run.start()], text[run.end() : run.end() + 1]
    if re.search(r"(\w|\d[.,])\Z", before) or after.isalnum():
        return 100
    is_bits = run[1] in "01" and len(run[0]) in (16, 32, 64) and run.end() < len(text)
    return len(run[0]) if is_bits else _DIGITS


def _allowed_repeats(text: str, run: re.Match[str]) -> int:
    unit = run[1]
    if _DRAWING.fullmatch(unit):
        return _allowed_drawing(text, run)
    if unit.isdecimal():
        return _allowed_digits(text, run)
    if _BRACKETS.fullmatch(unit) and unit.strip(", \n"):
        return _VALUES
    if not any(character.isalnum() for character in unit):
        is_picture = "So" in map(unicodedata.category, unit)
        return _VALUES if is_picture else _PUNCTUATION
    if len(text.strip()) - len(run[0]) < len(unit) and re.fullmatch(r"[^\W\d]+\s?|\s\w+", unit):
        # An answer that is one word over and over may be what was asked for.
        return _ON_REQUEST
    if len(unit) == 1 or (_DATA.search(unit) and not re.search(r"\w \w+ \w+ [^\W\d]", unit)):
        return _VALUES
    return _PHRASES if len(unit) >= 20 else _WORDS


def _repeated_passage(text: str) -> str | None:
    """A longer unit, or one that the short runs inside it hide from `_RUN`.

    Its length is the distance to where the same words last stood.
    """
    last_seen: dict[str, int] = {}
    period = matched = 0
    for end in range(_LONGEST_UNIT, len(text) + 1):
        window = text[end - _LONGEST_UNIT : end]
        if period and text[end - 1] == text[end - 1 - period]:
            matched += 1
        else:
            period, matched = end - last_seen.get(window, end), _LONGEST_UNIT
        last_seen[window] = end
        if period and matched >= (_PHRASES * period if period > _LONGEST_UNIT else _ENDLESS):
            return text[end - period : end]
    return None


def find_loop(text: str) -> str | None:
    for run in _RUN.finditer(text):
        if len(run[0]) // len(run[1]) > _allowed_repeats(text, run):
            return run[0]
    return _repeated_passage(text)
