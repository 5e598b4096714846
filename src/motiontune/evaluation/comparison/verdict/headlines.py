"""A headline of at most 15 words, whatever the sides and the domains are called."""

from collections.abc import Sequence

MOST_WORDS = 15
_MOST_LISTED = 3
"""All the domains are named if their names add up to at most this many words."""


def headline(wording: str, variant: str, control: str, domains: Sequence[str] = ()) -> str:
    """Fill in {variant}, {control} and {domains}. Long names are shortened in the middle."""
    for most in range(MOST_WORDS, 0, -1):
        text = wording.format(
            variant=_shortened(variant, most),
            control=_shortened(control, most),
            domains=_listed(domains, most) if domains else "",
        )
        if len(text.split()) <= MOST_WORDS:
            break
    return f"{text}."


def _listed(domains: Sequence[str], most: int) -> str:
    first = _shortened(domains[0], most)
    if len(domains) == 1:
        return f"the domain {first}"
    if len(" ".join(domains).split()) <= _MOST_LISTED:
        return f"{len(domains)} domains: {', '.join(_shortened(name, most) for name in domains)}"
    return f"{len(domains)} domains, including {first}"


def _shortened(name: str, most: int) -> str:
    """At most `most` words. The last is kept, since it often tells two names apart."""
    words = name.split()
    return " ".join(words) if len(words) <= most else f"{' '.join(words[:most])}…{words[-1]}"
