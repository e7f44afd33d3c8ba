"""Channels: lines of aliases that never take each other's tags.

An image's first alias in a channel is its id, or in any but its home channel `<id>-<channel>`. So
a list of tags tells which channels an id is in.
"""

from dataclasses import dataclass

from rocm_images.plan import tags

STABLE = "stable"
CANDIDATES = "rc"


@dataclass(frozen=True)
class ImageName:
    """An image's id, and what it is made of."""

    id: str
    vllm: str
    rocm: str | None
    target: str
    variant: str | None = None

    @property
    def _is_foreign(self) -> bool:
        return self.id.endswith((f"-{tags.HOTFIX}", f"-{tags.EXTERNAL}"))

    @property
    def _source(self) -> str:
        """The name of its git source or tree. Empty for a release."""
        rest = self.id.removeprefix(tags.image_id(self.vllm, self.rocm, self.target))
        if self.variant:
            rest = rest.removesuffix(f"-{self.variant}")
        return rest.removeprefix("-")

    @property
    def home_channel(self) -> str:
        """The channel that it is in unless the matrix names one."""
        if self._is_foreign:
            return STABLE
        if self._source:
            return self._source
        vllm, _ = tags.version_order(self.vllm, self.rocm)
        return CANDIDATES if vllm.is_prerelease else STABLE

    def aliases(self, channel: str) -> tuple[str, ...]:
        """The moving tags that it may hold in a channel, most specific first."""
        away = None if channel == self.home_channel else channel
        own = tags.flavoured(self.id, away)
        if self._is_foreign:
            return (own,)
        line = None if channel == STABLE else channel
        by_target = tags.flavoured(self.target, self.variant, line)
        if self._source:
            return own, by_target
        by_version = tags.flavoured(tags.image_id(self.vllm, None, self.target), self.variant, away)
        return tuple(dict.fromkeys([own, by_version, by_target]))


def readings(tag: tags.FixedTag) -> list[ImageName]:
    """The names that a tag may stand for. It does not tell where a source's name ends."""
    target, *parts = tag.target.split("-")
    starts = range(1, len(parts) + 1) if tag.revision else [0]
    variants = ("-".join(parts[start:]) or None for start in starts)
    return [ImageName(tag.id, tag.vllm, tag.rocm, target, variant) for variant in variants]
