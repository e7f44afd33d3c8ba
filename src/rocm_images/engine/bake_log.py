"""Reads BuildKit's plain progress: what is happening now, and what made a build fail."""

import re
from collections import deque

_STEP = re.compile(r"#(\d+) (.*)")
_TITLE = re.compile(r"\[(?:([\w-]+) )?([\w-]+) +\d+/\d+\] (?:RUN|COPY)")
_EXPORT = re.compile(r"(?:\[([\w-]+)\] )?exporting to ")
_OUTPUT = re.compile(r"\d+\.\d+ ?(.*)")
_COMPILING = re.compile(r"\[(\d+/\d+)\] (?:Building|Linking) .*?([^/\s]+?)(?:\.o)?$")
_COMPILE_NEWS = re.compile(r"compiled \d+ files, reused \d+|waiting for another compile.*")
_ERROR = re.compile(r"\berror\b[: ]|^FAILED: |^CMake Error|^E: |^Traceback ", re.IGNORECASE)
_UNREACHABLE = re.compile(
    "Temporary failure (resolving|in name resolution)|Could not resolve|dns error|no such host"
    "|Network is unreachable|connection refused|no space left on device"
    "|Cannot connect to the Docker",
    re.IGNORECASE,
)
_PUSH_FAILED = re.compile(r"^ERROR: .*failed to solve: failed to push ", re.MULTILINE)
_ANOTHER_WRITER = ("provided digest did not match uploaded content", "blob unknown to registry")
_KEPT_LINES = 5000
_SHOWN_LINES = 30


class BuildLog:
    def __init__(self) -> None:
        self._output: dict[str, deque[str]] = {}
        self._titles: dict[str, str] = {}
        self._other: deque[str] = deque(maxlen=_SHOWN_LINES)
        self._errors: deque[list[str]] = deque(maxlen=_SHOWN_LINES)
        self._within_error = False
        self._failed: str | None = None

    def _read_other(self, line: str) -> None:
        """An error of BuildKit's own goes on until a blank line."""
        self._other.append(line)
        if line.startswith("ERROR"):
            self._errors.append([])
        self._within_error = line.startswith("ERROR") or (self._within_error and bool(line.strip()))
        if self._within_error and len(self._errors[-1]) < _SHOWN_LINES:
            self._errors[-1].append(line)

    def read(self, line: str) -> str | None:
        """Takes the next line, and returns a status if it tells of progress."""
        step = _STEP.fullmatch(line)
        if not step:
            self._read_other(line)
            return None
        self._within_error = False
        number, text = step.groups()
        if output := _OUTPUT.fullmatch(text):
            first = number not in self._output
            self._output.setdefault(number, deque(maxlen=_KEPT_LINES)).append(output[1])
            if compiling := _COMPILING.match(output[1]):
                return f"compiled {compiling[1]}: {compiling[2]}"
            if _COMPILE_NEWS.fullmatch(output[1]):
                return output[1]
            return (
                f"running the {self._titles[number]} stage"
                if first and number in self._titles
                else None
            )
        if text.startswith("ERROR"):
            self._failed = self._failed or number
        elif title := _TITLE.match(text):
            self._titles[number] = title[2]
        elif (export := _EXPORT.match(text)) and number not in self._titles:
            self._titles[number] = "export"
            return f"storing {export[1] or 'image'}"
        return None

    @property
    def failed_stage(self) -> str | None:
        return self._titles.get(self._failed or "")

    def excerpt(self) -> str:
        """From the failed step's first error on: a compiler's later output buries it."""
        lines = list(self._output.get(self._failed or "", ()))
        if not lines:
            return "\n".join([line for error in self._errors for line in error] or self._other)
        first = next((n for n, line in enumerate(lines) if _ERROR.search(line)), None)
        shown = lines[-_SHOWN_LINES:] if first is None else lines[first : first + _SHOWN_LINES]
        if first is not None and (rest := lines[first + _SHOWN_LINES :]):
            shown += ["...", *rest[-5:]]
        return "\n".join(line if len(line) < 400 else line[:400] + "..." for line in shown)

    @property
    def machine_at_fault(self) -> bool:
        return bool(_UNREACHABLE.search(self.excerpt()))

    @property
    def push_failed(self) -> bool:
        return bool(_PUSH_FAILED.search(self.excerpt()))

    @property
    def met_another_writer(self) -> bool:
        """Parts that share a layer are pushed side by side, so one build can be both writers."""
        return self.push_failed and all(words in self.excerpt() for words in _ANOTHER_WRITER)
