"""Writes samples for text_checks.py: passages of real files, or random tokens of a vocabulary."""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path


def passages(files: list[Path], chance: random.Random) -> Iterator[str]:
    """Up to 600 characters from the start of a line, cut off as a token limit would."""
    while True:
        lines = chance.choice(files).read_text(errors="ignore").splitlines(keepends=True)
        if len(text := "".join(lines[chance.randrange(len(lines) or 1) :])[:600].strip()) > 100:
            yield text


def _byte_of_character() -> dict[str, int]:
    """Byte-level vocabularies spell the unprintable bytes as the characters from U+0100 on."""
    plain = [byte for byte in range(33, 256) if chr(byte).isprintable()]
    moved = [byte for byte in range(256) if byte not in plain]
    return {chr(b): b for b in plain} | {chr(256 + index): b for index, b in enumerate(moved)}


def random_tokens(tokenizer: Path, chance: random.Random) -> Iterator[str]:
    """64 tokens drawn evenly, which is what a model with corrupt logits writes."""
    byte_of = _byte_of_character()
    tokens = list(json.loads(tokenizer.read_text())["model"]["vocab"])
    while True:
        spelled = "".join(chance.choices(tokens, k=64))
        yield bytes(byte_of[character] for character in spelled).decode(errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder, or a byte-level tokenizer.json")
    parser.add_argument("--glob", default="*.md", help="the folder's files to take")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    chance = random.Random(args.seed)
    if args.source.is_dir():
        samples = passages(sorted(args.source.rglob(args.glob)), chance)
    else:
        samples = random_tokens(args.source, chance)
    for _ in range(args.count):
        print(json.dumps({"text": next(samples)}))


if __name__ == "__main__":
    main()
