"""LightGBM models as flat arrays. On the few rows of a batch, a call to LightGBM costs far more than its trees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sim import Floats, Ints, kernel

COLUMN, LEFT, RIGHT, IF_MISSING, FIRST_WORD, WORDS = range(6)
"""A node's figures. A leaf has no `COLUMN`. A split on categories has a bit for each category that goes left."""
NONE, WORD = -1, 32
_BY_CATEGORY, _MISSING_GO_LEFT, _LEARNT_MISSING = 1, 2, 8
"""The bits of LightGBM's `decision_type`."""
_SPLITS = ("split_feature", "decision_type", "left_child", "right_child")
_FIELDS = {*_SPLITS, "threshold", "leaf_value", "cat_boundaries", "cat_threshold"}


class Trees:
    """Several models of the same features, from LightGBM's `model_to_string`."""

    def __init__(self, texts: Sequence[str]) -> None:
        nodes: list[list[int]] = []
        values: list[float] = []
        words: list[int] = []
        roots = []
        for model, text in enumerate(texts):
            for tree in map(_fields, _trees(text)):
                roots.append((model, len(nodes)))
                nodes += _nodes(tree, len(nodes), len(words))
                values += map(float, tree["threshold"] + tree["leaf_value"])
                words += map(int, tree.get("cat_threshold", ()))
        self.texts = list(texts)
        self._arrays = np.array(roots), np.array(nodes, np.int32), np.array(values), np.array(words, np.int64)

    def __deepcopy__(self, memo: object) -> "Trees":
        return self  # trees never change, so runs can share them

    def predict(self, rows: Floats) -> Floats:
        """Models × rows: LightGBM's raw scores."""
        sums = np.zeros((len(self.texts), len(rows)))
        _walk(np.ascontiguousarray(rows), *self._arrays, sums)
        return sums


def _trees(text: str) -> list[str]:
    return text.partition("end of trees")[0].split("\nTree=")[1:]


def _fields(tree: str) -> dict[str, list[str]]:
    lines = (line.partition("=") for line in tree.splitlines())
    return {name: values.split() for name, _, values in lines if name in _FIELDS}


def _nodes(tree: dict[str, list[str]], first_node: int, first_word: int) -> list[list[int]]:
    """A tree's splits and then its leaves."""
    splits, nodes = len(tree["threshold"]), []
    columns = (map(int, tree[name]) for name in _SPLITS)
    for threshold, column, kind, *children in zip(tree["threshold"], *columns, strict=True):
        left, right = (first_node + (child if child >= 0 else splits + ~child) for child in children)
        if kind & _BY_CATEGORY:
            start, stop = map(int, tree["cat_boundaries"][int(threshold) :][:2])
            nodes.append([column, left, right, right, first_word + start, stop - start])
        else:  # where training met no missing value, LightGBM reads one as 0
            goes_left = kind & _MISSING_GO_LEFT if kind & _LEARNT_MISSING else float(threshold) >= 0
            nodes.append([column, left, right, left if goes_left else right, NONE, 0])
    return nodes + [[NONE] * 6] * len(tree["leaf_value"])


@kernel
def _walk(
    rows: Floats, roots: Ints, nodes: NDArray[np.int32], values: Floats, words: Ints, sums: Floats
) -> None:
    """`roots` has each tree's model and first node. `values` has each split's threshold and each leaf's value."""
    for tree in range(len(roots)):
        for row in range(len(rows)):
            node = roots[tree, 1]
            while nodes[node, COLUMN] != NONE:
                value = rows[row, nodes[node, COLUMN]]
                if np.isnan(value):
                    node = nodes[node, IF_MISSING]
                elif nodes[node, FIRST_WORD] == NONE:
                    node = nodes[node, LEFT if value <= values[node] else RIGHT]
                else:
                    word, bit = int(value) // WORD, int(value) % WORD
                    listed = (
                        0 <= word < nodes[node, WORDS] and words[nodes[node, FIRST_WORD] + word] >> bit & 1
                    )
                    node = nodes[node, LEFT if listed else RIGHT]
            sums[roots[tree, 0], row] += values[node]
