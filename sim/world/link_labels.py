"""The speed in a link's label, as the maps of the Internet Topology Zoo have it: `45 Mbps DS-3`, `2 x STM-16`."""

import re

_PREFIXES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_NUMBER = r"\d+(?:[.,]\d+)?"
_UNIT = r"([kmgt])(?:b(?:its?)?(?:ps|/s(?:ec)?)?|b?e|ig(?:e|abit)?)?\b"
_RATE = rf"(?<![\w.,])({_NUMBER})(?:\s*(?:-|–|/|to)\s*{_NUMBER})?[\s-]*{_UNIT}"
_MBIT = {"oc": 51.84, "stm": 155.52}
"""For each level of SONET and SDH."""
_LINES_MBIT = {
    r"\b(t|ds)-?1\b": 1.544,
    r"\be-?1\b": 2.048,
    r"\be-?3\b": 34.368,
    r"\b(t|ds)-?3\b": 44.736,
    r"\bfast ?ethernet\b": 100,
    r"\b(ge|gbe|gig-?e|gigabit ethernet)\b": 1000,
}


def labelled_speed(label: str) -> float | None:
    """In bit/s. A figure counts before the name of a line, and of a range or a list the first counts."""
    label = label.lower()
    parallel = re.search(r"(?<![\w-])(\d+)\s*[x×*]\s*|(?<=\w)\s*[x×*]\s*(\d+)$", label)
    lines = int(parallel[1] or parallel[2]) if parallel else 1
    label = label.replace(parallel[0], " ") if parallel else label
    if rate := re.search(_RATE, label):
        return lines * float(re.sub(r",(?=\d{3})", "", rate[1]).replace(",", ".")) * _PREFIXES[rate[2]]
    if level := re.search(r"\b(oc|stm)[\s-]?(\d+)", label):
        return lines * _MBIT[level[1]] * int(level[2]) * 1e6
    return next((lines * mbit * 1e6 for name, mbit in _LINES_MBIT.items() if re.search(name, label)), None)
