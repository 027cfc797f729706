"""Features for trees: a task's request, and what its group and user had used by the time it was submitted."""

from dataclasses import dataclass

import numpy as np

from predictors.shared.ledger import KINS, Ledger, Tasks, group_keys, requested, tag_keys, text_keys
from predictors.shared.outcomes import Floats
from predictors.shared.trend import trend

DEPTH = 8
"""How many earlier tasks of each kin are summarised."""

LONG = 32
"""How many a line is fitted to, and a tagged task is compared with."""

_CHUNK = 1024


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
    earlier = _earlier(ledger, tasks, DEPTH).T
    used = scale.log(earlier["outcome"])  # (depth, kin, task, target), latest first
    request = scale.log(requested(tasks))
    # The last kin holds strangers with the same request. They inform the trees, but make a poor guess.
    guess = _first_guess(used[:, :-1], np.where(requested(tasks) > 0, request, 0))
    sizes, further = [], []
    if ledger.listed.numbers:
        like = _closest(ledger, tasks)
        line = scale.log(_on_the_line(like, tasks))
        sizes = [_relative(like, tasks).T, tasks["numbers"].T]
        further.append([line - guess])
        guess = np.where(np.isnan(line), guess, line)
    if tags:
        further.append([_by_tag(ledger, tasks, scale)])
    past = used - guess
    mean = _mean(past)
    per_target = [
        [guess, request - guess],
        past[0],
        past[1],
        mean,
        np.fmin.reduce(past),
        np.fmax.reduce(past),
        np.sqrt(_mean((past - mean) ** 2)),
        np.isfinite(past).sum(axis=0),
        _mean(past - scale.log(requested(earlier))) + request,  # if use keeps its ratio to the request
        *further,
    ]
    age_s = tasks["submit_s"] - earlier["ended_s"][0]
    codes = np.vstack([tasks["role"], tasks["texts"].T])
    per_task = np.vstack([np.where(codes < 0, np.nan, codes), *sizes, tasks["request"].T, age_s])
    features = np.concatenate([per_task[..., None].repeat(guess.shape[1], axis=2), *per_target])
    return guess, features.transpose(1, 2, 0)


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
    """Each numeric feature against the latest like tasks', from -1 to 1. Unlike a ratio, it allows any sign."""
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


def _first_guess(used: Floats, fallback: Floats) -> Floats:
    """The median of the last three outcomes of the closest kin that has any. Of two, the larger."""
    low, middle, _ = np.sort(used[:3], axis=0)  # NaN sorts last
    guess = fallback
    for median in np.fmax(low, middle)[::-1]:
        guess = np.where(np.isnan(median), guess, median)
    return guess


def _mean(values: Floats) -> Floats:
    """Like `np.nanmean` over the first axis, but silent where all are NaN."""
    known = np.isfinite(values)
    count = known.sum(axis=0)
    mean: Floats = np.where(known, values, 0).sum(axis=0) / np.where(count, count, np.nan)
    return mean
