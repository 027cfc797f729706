"""Features for trees: a task's request, and what its group and user had used by the time it was submitted."""

from dataclasses import dataclass

import numpy as np

from predictors.shared.ledger import KINS, Ledger, Tasks, group_keys, requested, tag_keys, text_keys
from predictors.shared.trend import trend
from sim import Floats, kernel

DEPTH = 8
"""How many earlier tasks of each kin are summarised."""

LONG = 32
"""How many earlier tasks a line is fitted to, and a tagged task is compared with."""

_CHUNK, _SUMMARIES = 1024, 8


@dataclass(frozen=True)
class LogScale:
    """Logarithms in units of each target's typical value, so that units do not matter and zero is finite."""

    typical: Floats
    OFFSET = 0.01

    @classmethod
    def of(cls, tasks: Tasks) -> "LogScale":
        positive = [values[values > 0] for values in tasks["outcome"].T]
        return cls(np.array([np.median(values) if len(values) else 1.0 for values in positive]))

    def log(self, values: Floats) -> Floats:
        return np.log(values / self.typical + self.OFFSET)

    def exp(self, logs: Floats) -> Floats:
        return np.maximum(np.exp(logs) - self.OFFSET, 0) * self.typical


def history_features(
    ledger: Ledger, tasks: Tasks, scale: LogScale, tags: bool = False
) -> tuple[Floats, Floats]:
    """A first guess at each target's logarithm (task, target), and features (task, target, feature).

    Trees are poor at copying a number. So they only correct the guess, and see the past relative to it.
    """
    chunks = (tasks[i : i + _CHUNK] for i in range(0, max(len(tasks), 1), _CHUNK))
    guesses, features = zip(*(_describe(ledger, chunk, scale, tags) for chunk in chunks), strict=True)
    return np.concatenate(guesses), np.concatenate(features)


def categorical(ledger: Ledger) -> list[int]:
    """The places of the role and the text features, which come first."""
    return list(range(1 + len(ledger.listed.texts)))


def relative(ledger: Ledger) -> slice:
    """The places of the numeric features relative to those of like tasks, which come next."""
    first = len(categorical(ledger))
    return slice(first, first + len(ledger.listed.numbers))


def _describe(ledger: Ledger, tasks: Tasks, scale: LogScale, tags: bool) -> tuple[Floats, Floats]:
    earlier, request = _earlier(ledger, tasks, DEPTH), requested(tasks)
    used, stated = scale.log(earlier["outcome"]), request > 0
    request = scale.log(request)
    guess = _first_guess(used, np.where(stated, request, 0))
    sizes, further = [], []
    if ledger.listed.numbers:
        like = _closest(ledger, tasks)
        line = scale.log(_on_the_line(like, tasks))
        sizes = [_relative(like, tasks), tasks["numbers"]]
        further.append((line - guess)[..., None])
        guess = np.where(np.isnan(line), guess, line)
    if tags:
        further.append(_by_tag(ledger, tasks, scale)[..., None])
    age_s = tasks["submit_s"][:, None] - earlier["ended_s"][..., 0]
    codes = np.concatenate([tasks["role"][:, None], tasks["texts"]], axis=1)
    per_task = np.concatenate([np.where(codes < 0, np.nan, codes), *sizes, tasks["request"], age_s], axis=1)
    per_target = _summaries(used, scale.log(requested(earlier)), guess, request)
    return guess, np.concatenate(
        [per_task[:, None].repeat(guess.shape[1], axis=1), per_target, *further], axis=2
    )


@kernel
def _summaries(used: Floats, asked: Floats, guess: Floats, request: Floats) -> Floats:
    """(task, target, feature): the guess, the request, and `_SUMMARIES` figures of each kin's past use.

    `used` and `asked` are the earlier tasks' use and requests (task, kin, depth, target), latest first.
    """
    tasks, kins, depth, targets = used.shape
    features, past = np.empty((tasks, targets, 2 + _SUMMARIES * kins)), np.empty((3, depth))
    for task in range(tasks):
        for target in range(targets):
            own, guessed = features[task, target], guess[task, target]
            own[0], own[1] = guessed, request[task, target] - guessed
            for kin in range(kins):
                for back in range(depth):
                    past[0, back] = used[task, kin, back, target] - guessed
                    past[1, back] = past[0, back] - asked[task, kin, back, target]
                mean, least, most, count = _moments(past[0])
                for back in range(depth):
                    past[2, back] = (past[0, back] - mean) ** 2
                deviation = np.sqrt(_moments(past[2])[0])
                # The use, if it keeps its ratio to the request.
                in_proportion = _moments(past[1])[0] + request[task, target]
                figures = past[0, 0], past[0, 1], mean, least, most, deviation, count, in_proportion
                for place in range(_SUMMARIES):
                    own[2 + place * kins + kin] = figures[place]
    return features


@kernel
def _moments(values: Floats) -> tuple[float, float, float, float]:
    """The mean, the least, the most and the number of the known values."""
    total, least, most, count = 0.0, np.inf, -np.inf, 0.0
    for value in values:
        if np.isfinite(value):
            total, least, most, count = total + value, min(least, value), max(most, value), count + 1
    return (total / count, least, most, count) if count else (np.nan, np.nan, np.nan, count)


def _earlier(ledger: Ledger, tasks: Tasks, depth: int) -> Tasks:
    """(task, kin, depth). Where there are text features, the tasks that agree in them are the closest kin."""
    earlier = ledger.earlier(tasks, depth)
    if not ledger.listed.texts:
        return earlier
    return np.concatenate([ledger.earlier(tasks, depth, text_keys), earlier], axis=1)


def _closest(ledger: Ledger, tasks: Tasks) -> Tasks:
    """The tasks to fit a line to (depth, task). A small kin gives way to a wider one, but a group to none."""
    least = {"group and request": DEPTH, "group": 1, "user and request": DEPTH, "user": 1, "request": 0}
    texts = len(ledger.listed.texts[:1])
    order = np.array([0] * texts + [texts + KINS.index(kin) for kin in least])
    earlier = _earlier(ledger, tasks, LONG)
    enough = np.isfinite(earlier["ended_s"]).sum(axis=2)[:, order] >= [DEPTH] * texts + [*least.values()]
    closest: Tasks = earlier[np.arange(len(tasks)), order[enough.argmax(axis=1)]]
    return closest.T


def _on_the_line(like: Tasks, tasks: Tasks) -> Floats:
    """(task, target), NaN where the like tasks show no clear line."""
    sizes, asked = like["numbers"].transpose(0, 2, 1), tasks["numbers"].T[None]
    expected: Floats = trend(sizes[..., None], like["outcome"], asked[..., None])[0]
    return expected


def _relative(like: Tasks, tasks: Tasks) -> Floats:
    """Each numeric feature against the latest like tasks', from -1 to 1. A ratio would fail across zero."""
    own, usual = tasks["numbers"], _mean(like["numbers"][:3])
    total = np.abs(own) + np.abs(usual)
    above: Floats = (own - usual) / np.where(total == 0, 1, total)
    return above


def _by_tag(ledger: Ledger, tasks: Tasks, scale: LogScale) -> Floats:
    """How far the latest tasks with the same tag lay above their own groups, by all that is known by now."""
    tagged = ledger.earlier(tasks, DEPTH, tag_keys)[:, 0].T.copy()
    tagged["submit_s"] = tasks["submit_s"]
    peers = ledger.earlier(tagged.ravel(), LONG, group_keys)[:, 0].T
    usual = _mean(scale.log(peers["outcome"])).reshape(tagged["outcome"].shape)
    return _mean(scale.log(tagged["outcome"]) - usual)


@kernel
def _first_guess(used: Floats, guess: Floats) -> Floats:
    """The median of the last three outcomes of the closest kin that has any, else `guess`. Of two, the larger."""
    for task in range(len(used)):
        for target in range(guess.shape[1]):
            # The last kin holds strangers with the same request. They inform the trees, but make a poor guess.
            for kin in range(used.shape[1] - 2, -1, -1):
                last = used[task, kin, :3, target]
                _, _, most, count = _moments(last)
                if count == 3:
                    guess[task, target] = max(min(last[0], last[1]), min(max(last[0], last[1]), last[2]))
                elif count:
                    guess[task, target] = most
    return guess


def _mean(values: Floats) -> Floats:
    """Like `np.nanmean` over the first axis, but silent where all are NaN."""
    known = np.isfinite(values)
    count = known.sum(axis=0)
    mean: Floats = np.where(known, values, 0).sum(axis=0) / np.where(count, count, np.nan)
    return mean
