"""What a column's name says: which of our columns it is, in which unit, and per what."""

import re
from functools import cache
from typing import NamedTuple

from sim.scenario.sources import TASK_COLUMNS
from sim.scenario.table_file import plain

KINDS = TASK_COLUMNS | {"nodes": "count", "tasks": "count", "state": "text", "eligible": "text"}
"""Our columns, and four more that help to read them."""
CLOCK = ("start_s", "end_s", "submit_s")
REQUESTS = ("cpu_request", "gpu_request", "memory_request")

_SPELLINGS = {
    "id": "id uuid no sn",
    "count": "count cnt n num number nb",
    "submit": "submit submitted submission arrival arrive arrived create created creation",
    "queued": "queued enqueued enqueue release",
    "start": "start started starting begin scheduled launch launched",
    "end": "end ended ending finish finished completed completion stop deleted deletion",
    "stamp": "timestamp ts date datetime at gmt utc unix epoch",
    "run": "run running duration elapsed exec execution length",
    "wall": "wall wallclock",
    "cpu count": "cpus core cores vcpu vcpus proc procs processor processors threads slots",
    "gpu count": "gpus accelerators",
    "memory": "mem ram",
    "memory used": "rss",
    "resource": "resources",
    "instance": "worker replica inst pod",
    "instance count": "instances workers replicas",
    "node count": "nodes hosts",
    "task count": "tasks",
    "request": "req requests requested required plan planned estimate estimated",
    "given": "alloc allocated",
    "used": "use usage actual",
    "mean": "avg average",
    "peak": "max maximum",
    "user": "owner",
    "app": "application program executable",
    "type": "types model spec",
    "after": "depends dependencies dependency deps parents predecessors",
    "priority": "prio",
    "state": "status phase",
    "job": "vm",
    "time": "clock",
    "other": "util utilization utilisation eff efficiency power energy temp freq speed capacity wait free",
    "name cpu gpu limit node task total per role group eligible": "",
    "": "of the in on size amount",
}
"""Each meaning with its other spellings. A meaning spells itself."""
_MEANINGS = {word: {word} for meaning in _SPELLINGS for word in meaning.split()}
_MEANINGS |= {word: set(meaning.split()) for meaning, words in _SPELLINGS.items() for word in words.split()}
_UNIT_SPELLINGS = {
    "duration": {
        "s": "sec secs second seconds",
        "ms": "msec millis milliseconds",
        "us": "microseconds",
        "ns": "nanoseconds",
        "min": "mins minute minutes",
        "h": "hr hrs hour hours",
        "d": "day days",
    },
    "size": {"B": "byte bytes"} | {f"{p}B": f"{p}iB {p}i {p}bytes" for p in "KMGT"},
    "count": {"percent": "pct %", "millicores": "milli millicore mcores"},
}
_UNITS = {
    word.lower(): (kind, unit)
    for kind, units in _UNIT_SPELLINGS.items()
    for unit, words in units.items()
    for word in (unit, *words.split())
}

_RESOURCE = "(cpus?|gpus?|cores|procs|memory|mem(?!b)|workers?)"
_AMOUNT = "count total job"
_PATTERNS = {
    "job": "job id, job count, job, id, task id, job name, task name, task, name, instance [id name]",
    "submit_s": "submit [time stamp job task], queued [time stamp job task], stamp [time job request], time ?",
    "start_s": "start [time stamp job task run]",
    "end_s": "end [time stamp job task run]",
    "duration_s": "run [time wall used job task total], wall used [time], wall [time job] ?",
    "cpu_request": f"cpu request [{_AMOUNT}], cpu given [{_AMOUNT}], cpu [{_AMOUNT}], resource request [count] ?, "
    "cpu limit ?",
    "gpu_request": f"gpu request [{_AMOUNT}], gpu given [{_AMOUNT}], gpu [{_AMOUNT}], gpu limit ?",
    "memory_request": "memory request [total job], memory given [total job], memory [total job], memory limit ?",
    "instances": "instance count [request job]",
    "duration_request": "time limit [wall run job], wall limit, time request [wall run], wall request, "
    "run request, wall peak [time], request ?, wall [time job] ?",
    "cpu_use": "cpu used [mean], cpu mean [used count]",
    "gpu_use": "gpu used [mean], gpu mean [used count]",
    "gpu_memory_peak": "gpu memory peak [used]",
    "memory_peak": "memory peak [used]",
    "memory_use": "memory used [mean], memory mean",
    "user": "user [id name]",
    "group": "group, app [id name]",
    "role": "role [task], task name",
    "gpu_types": "gpu type [request]",
    "after": "after",
    "priority": "priority [job]",
    "nodes": "node count [request given job]",
    "tasks": "task count [request]",
    "eligible": "eligible [time stamp]",
    "state": "state [job task instance]",
}
"""The meanings that a name has, the likeliest first. Those in brackets may be absent. A ? marks a doubtful name."""


class Match(NamedTuple):
    rank: int
    """0 for our own name, and higher for a less likely one."""
    name: str
    unit: str | None = None
    per: str = ""
    """Such as `node`, for the cores per node."""
    doubtful: bool = False
    strange: bool = False
    """The name has a further word, which may change what it means."""


@cache
def _split(word: str) -> tuple[str, ...] | None:
    """`reqnprocs` is req, n and procs. A unit of one letter must stand alone, or `runs` would be in seconds."""
    if word in _MEANINGS or (word in _UNITS and len(word) > 1):
        return (word,)
    for cut in range(min(len(word) - 1, 12), 0, -1):
        if (word[:cut] in _MEANINGS or word[:cut] == "milli") and (rest := _split(word[cut:])):
            return (word[:cut], *rest)
    return None


@cache
def _words(name: str) -> list[str]:
    parts = re.findall(r"[^\W_]+|%", name.lower().replace("/", " per ")[:200])
    # A resource is seen even beside a word that is not known, as in `gpuwanted`.
    parts = [
        piece for part in parts for piece in ([part] if _split(part) else re.split(_RESOURCE, part)) if piece
    ]
    return [word for part in parts for word in _split(part) or (part,)]


def _meanings(words: list[str]) -> set[str]:
    return {meaning for word in words for meaning in _MEANINGS.get(word, "?")}


def meanings(name: str) -> set[str]:
    """A ? stands for any word that is not known."""
    return _meanings(_words(name))


def unit_in(name: str, ours: str) -> str | None:
    units = [_UNITS[word] for word in _words(name) if word in _UNITS]
    return next((unit for kind, unit in units if kind == KINDS[ours].replace("time", "duration")), None)


def match(name: str, ours: str) -> Match | None:
    """How well this name fits our column, if at all."""
    unit, words = unit_in(name, ours), _words(name)
    if plain(name) == plain(ours) and ours in TASK_COLUMNS:
        return Match(0, name, unit)
    if any(_UNITS[word][1] != unit for word in words if word in _UNITS):  # `cpu_hours` is no number of cores
        return None
    words = [word for word in words if word not in _UNITS]
    cut = words.index("per") if "per" in words and ours.endswith("_request") else len(words)
    said, per = _meanings(words[:cut]), " ".join(sorted(_meanings(words[cut + 1 :]) - {"count"}))
    if unit == "percent" and "request" not in said:
        said.add("used")
    for rank, pattern in enumerate(_PATTERNS.get(ours, "").split(", "), 1):
        needed, allowed = (set(re.findall(r"\w+", part)) for part in (pattern.partition("[")[0], pattern))
        if needed and needed <= said <= allowed | {"?"}:
            return Match(rank + 20 * bool(per), name, unit, per, "?" in pattern, "?" in said)
    return None
