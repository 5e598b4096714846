"""Which of the world's motions an instruction asks for, in the words that people use."""

import re

from motiontune.simulator.appearances import COLOURS
from motiontune.simulator.motions import MOTIONS

_MEANINGS = {
    "left": "left|west",
    "right": "right|east",
    "up": "up|upper|top|north",
    "down": "down|lower|bottom|south",
    "then": "then|turn|veer|afterward|after",
    "curve": "curve|arc|swerve|bend",
    "still": "still|stop|stopp|freeze|rest|stationary|motionless|halt|stay|remain",
    "wander": "wander|roam|ramble|meander|random|randomly",
    "circle": "circle|circular|loop|orbit",
    "back": "back|return",
    "": "make|let|have|get|keep|hold|stand|sit|move|slide|push|go|glide|shift|nudge|shove|drag|"
    "pull|travel|head|send|drift|come|follow|take|change|edit|want|should|must|can|could|would|"
    "please|now|just|first|again|instead|slowly|quickly|gently|smoothly|straight|diagonally|"
    "completely|perfectly|block|box|cube|square|object|puck|pusher|action|motion|direction|way|"
    "path|line|side|corner|edge|place|floor|screen|frame|picture|video|it|the|a|an|i|you|is|be|"
    "that|so|and|to|toward|in|into|on|of|at|by|with|along|across|over|about|around|round|out|"
    f"forth|put|where|{'|'.join(COLOURS)}",
}
_ENDINGS = "(?:s|es|d|ed|ing|wards?)?"
_NOT_MOVING = r"\b(?:do not|don['’]?t|does not|doesn['’]?t|not|never) move\b(?=\W*$| at all)"
_REPLACED = (
    r"\b(?:instead of|rather than|not(?<=, not))\b[^,;]*"
    r"|\bfrom (?:the )?(?:\w+ing )?(?:(?:left|right|up|down|top|bottom|upper|lower)\b[- ]?)+"
)


def named_motion(instruction: str) -> str | None:
    """The key of `MOTIONS` that "push it up and to the left" or "stay still" names, or None.

    Every word must be one that can be said of the block, so that "pick up the cup", "slow down"
    and "never go left" name nothing.
    """
    text = re.sub(_NOT_MOVING + "(?: at all)?", "still", instruction.casefold())
    text = re.sub(r"\b(north|south)(?=east|west)", r"\1 ", re.sub(_REPLACED, " ", text))
    meanings = [_meaning(word) for word in re.findall(r"\w+", text)]
    if None in meanings:
        return None
    said = [meaning for meaning in meanings if meaning]
    ways = [word for word in said if word in ("left", "right", "up", "down")]
    manner = set(said) - set(ways)
    name: str
    match ways, sorted(manner - {"then"}):
        case [], ["still" | "wander" | "circle" as name]:
            pass
        case ([] | ["right"] | ["right", "left"], ["back"]) if ways or "out" in text:
            name = "out-and-back"
        case [way], ["curve"]:
            name = f"curve-{way}"
        case [way], [] | ["back"] if "back" not in said[said.index(way) :]:
            name = way
        case [first, second], [] if "then" in said[said.index(first) : said.index(second)]:
            name = "out-and-back" if ways == ["right", "left"] else f"{first}-then-{second}"
        case [first, second], []:
            name = f"{first}-{second}" if first in ("up", "down") else f"{second}-{first}"
        case _:
            return None
    return name if name in MOTIONS else None


def _meaning(word: str) -> str | None:
    """What a word says of the motion: "" if nothing, and None if it is not known."""
    forms = word, re.sub("ing$", "e", word)
    for meaning, stems in _MEANINGS.items():
        if any(re.fullmatch(f"(?:{stems}){_ENDINGS}", form) for form in forms):
            return meaning
    return None
