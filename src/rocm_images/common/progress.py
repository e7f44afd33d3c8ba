"""How a stage tells of its work without printing."""

from typing import Protocol


class Progress(Protocol):
    def status(self, text: str) -> None:
        """What is happening now, in a few words. It is shown and logged."""

    def log(self, text: str) -> None:
        """Output for the image's log file only."""


class Silent:
    def status(self, text: str) -> None:
        pass

    def log(self, text: str) -> None:
        pass
