"""The text checks, on model-written samples."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rocm_images.smoke.judge.degenerate import signs_of_degeneration

RIGHT = "Water boils at 100 degrees Celsius."

BROKEN = [
    ("repeats itself", "7" * 24),
    ("repeats itself", "?" * 12),
    ("repeats itself", "/" * 300),
    ("repeats itself", "\n" * 24),
    ("repeats itself", " kettle" * 12),
    ("repeats itself", " 1," * 40),
    ("repeats itself", "水の" * 20),
    ("repeats itself", "<unused7>" * 40),
    ("repeats itself", " Let me think again." * 4),
    ("repeats itself", " It depends on the pressure, which in turn depends on the height." * 4),
    ("stutters", " and and and"),
    ("stutters", " steamsteamsteam"),
    ("undecodable", " At sea le\ufffdel only."),
    ("undecodable", "\x00\x00"),
    ("reserved tokens", " It <unk> when the <unk> is <pad> enough."),
    ("chat turns", "\nuser\nAnd milk?\nassistant\nLater.\nuser\nThanks"),
    ("changes script", " kettleвода steamماء boilingжар"),
    (
        "unrelated words",
        " harbour Velvet snapped Quorum lentil obeying Granite tuning Oslo parcel drift Mutex "
        "hollow cinema Ladder brisk futures Walnut pending orbit Tariff",
    ),
    ("jumble", " It is the. of7 when ,. to!x it.Q and the the )) k3m9z2 ."),
]

ORDINARY = [
    "Rome",
    "0",
    "No, no, no, that is not it.",
    "Ha ha ha ha! That that is so, I had had no idea.",
    "A trillion is 1000000000000, or 1,000,000,000,000.",
    "2/3 = 0.66666666666666666666",
    "The mask is 1111111111111111 in binary.",
    "Your codes are K7Q2X9, B4T8M1, Z3R5W6 and P9D2F7.",
    "1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. Ba4 Nf6",
    "The scale runs C D E F G A B, and then repeats.",
    "a) heat it, b) wait, c) pour :)",
    "水在标准大气压下于100摄氏度沸腾，可用Python的CoolProp库计算。",
    "お湯はセ氏100度で沸騰します。Wi-Fiケトルでも同じです。",
    "물은 100도에서 끓습니다. GPU를 쓰면 API가 빨라집니다.",
    "أستخدم Linux وPython وDocker وGit كل يوم.",
    "Вода кипит при 100 °C, а в горах раньше.",
    "Vesi kiehuu normaalissa ilmanpaineessa sadassa asteessa, mutta vuoristossa aikaisemmin.",
    "The answer ends in half a character: 沸\ufffd",
    "Title\n" + "=" * 72,
    "| GPU | a | b | c | d | e | f | g | h |\n" + "|---" * 9 + "|\n| one" + " | ✅" * 8 + " |",
    json.dumps({"readings": [0] * 20, "notes": [None] * 12}),
    json.dumps([{"id": number, "done": False} for number in range(30)], indent=2),
    "for (int i = 0; i < n; ++i) {\n  if (!seen[i]) { total += a[i].x1; }\n}\n",
    "```sh\nfind . -name '*.o' ; cp a , b . ; the the\n```",
    "`a``b``c` and https://example.org/the.of/and1",
    " ".join(["ping"] * 10),
]


@pytest.mark.parametrize(("sign", "text"), BROKEN)
def test_broken_text_is_flagged_after_a_right_answer(sign, text):
    assert sign in " ".join(signs_of_degeneration(f"{RIGHT} {text}"))


@pytest.mark.parametrize(("_sign", "text"), BROKEN)
def test_broken_text_is_flagged_between_right_answers(_sign, text):
    assert signs_of_degeneration(f"{RIGHT} {text} {RIGHT}")


@pytest.mark.parametrize("text", ["", " \n", "9" * 12, " the" * 24, "!" * 24, "word " * 60])
def test_an_answer_of_nothing_else_is_flagged(text):
    assert signs_of_degeneration(text)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_raises_no_alarm(text):
    assert signs_of_degeneration(text) == []


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(max_size=20), st.text(min_size=1, max_size=80))
@example("", "AAB" + "A" * 14)
@example("", "incomprehensibilities ")
def test_any_endless_loop_is_flagged_in_printable_words(start, unit):
    signs = signs_of_degeneration(start + unit * (800 // len(unit)))
    assert signs
    assert all(sign.isprintable() for sign in signs)
