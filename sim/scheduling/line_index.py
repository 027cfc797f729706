"""Which of a waitlist's lines may fit now, found without looking at most of them.

A line that failed remembers how many instances it was short of, and is due again only once the devices freed since
could make up for them. Lines of about the same size lie together in blocks. Each block knows its least size and its
earliest job, so a search skips those that are too large, and those that come after what it has already found.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from sim.model import packing
from sim.model.arrays import Floats, Ints, Mask, kernel
from sim.model.device_sets import key_of
from sim.model.job import Resources
from sim.scheduling.cluster import Cluster

BLOCK = 32
# The columns of the table of lines, of which blocks have the first five. Columns 0 to 2 are the size of the instance
# that did not fit: minus infinity in a line that has not been tried, and infinity in an unused row.
ORDER, TICKET, INSTANCES, MISSING, DEVICES, TRIED_IN = range(3, 9)


class LineIndex:
    """For each line: its first job's place in the order, and the room that it was last short of."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._table, self._blocks = np.full((BLOCK, 9), np.inf), np.full((1, 5), np.inf)
        self._found = np.empty(BLOCK, np.int64)
        self._unused: dict[Hashable, list[int]] = defaultdict(list)
        self._of_block: list[list[int]] = []
        """For each block, the list that its unused rows go back to."""
        self._masks = np.ones((1, len(cluster)), bool)  # row 0 stands for any device
        self._device_sets: dict[bytes, int] = {}
        self.stale = False
        """Whether room has come free that no round has counted."""
        self._round, self._freed, self._everywhere = 0, np.empty(0, np.int64), np.arange(len(cluster))

    def open(self, kind: Hashable, order: float, ticket: int) -> int:
        """A new line, beside others of its `kind`."""
        if not (unused := self._unused[kind]):
            self._add_block(unused)
        line = unused.pop()
        self._table[line] = -np.inf, -np.inf, -np.inf, order, ticket, 0, 0, 0, -1
        _sum_up(self._table, self._blocks, line // BLOCK)
        return line

    def close(self, line: int) -> None:
        self._table[line] = np.inf
        _sum_up(self._table, self._blocks, line // BLOCK)
        self._of_block[line // BLOCK].append(line)

    def set_head(self, line: int, order: float, ticket: int) -> None:
        self._table[line, ORDER], self._table[line, TICKET] = order, ticket
        _sum_up(self._table, self._blocks, line // BLOCK)

    def set_short(
        self, line: int, size: Resources, instances: int, missing: int, devices: Ints | None
    ) -> None:
        """It lacks room for `missing` of so many `instances` on these devices, or on any. Its round is over."""
        row, mask = self._table[line], 0 if devices is None else self._mask(devices)
        row[:ORDER], row[INSTANCES:] = size, (instances, missing, mask, self._round)
        _sum_up(self._table, self._blocks, line // BLOCK)

    def first(self) -> int:
        block = _earliest(self._blocks[: len(self._of_block)])
        return block * BLOCK + _earliest(self._table[block * BLOCK : (block + 1) * BLOCK])

    def begin_round(self) -> None:
        self._freed = self._everywhere if self.stale else np.array(self._cluster.freed, np.int64)
        self._round, self.stale = self._round + 1, False

    def due(self, every: bool) -> Ints:
        """The earliest of the lines that may fit now, or `every` one."""
        room = self._freed, self._everywhere, self._cluster.free, self._cluster.cards, self._masks
        blocks = self._blocks[: len(self._of_block)]
        return self._found[: _search(self._table, blocks, *room, self._round, every, self._found)]

    def _add_block(self, unused: list[int]) -> None:
        if (block := len(self._of_block)) == len(self._blocks):
            self._table, self._blocks = (
                np.vstack([a, np.full_like(a, np.inf)]) for a in (self._table, self._blocks)
            )
            self._found = np.empty(len(self._table), np.int64)
        self._of_block.append(unused)
        unused += reversed(range(block * BLOCK, (block + 1) * BLOCK))

    def _mask(self, devices: Ints) -> int:
        if (key := key_of(devices)) not in self._device_sets:
            self._device_sets[key] = len(self._masks)
            self._masks = np.vstack([self._masks, np.isin(np.arange(len(self._cluster)), devices)])
        return self._device_sets[key]


@kernel
def _after(table: Floats, row: int, others: Floats, other: int) -> bool:
    return bool((table[row, ORDER], table[row, TICKET]) > (others[other, ORDER], others[other, TICKET]))


@kernel
def _may_fit(table: Floats, row: int, roomiest: Floats) -> bool:
    return packing.has_room(roomiest, 0, table[row, 0], table[row, 1], table[row, 2])


@kernel
def _earliest(table: Floats) -> int:
    first = 0
    for row in range(len(table)):
        if _after(table, first, table, row):
            first = row
    return first


@kernel
def _sum_up(table: Floats, blocks: Floats, block: int) -> None:
    rows = table[block * BLOCK : (block + 1) * BLOCK]
    first = _earliest(rows)
    blocks[block, ORDER], blocks[block, TICKET] = rows[first, ORDER], rows[first, TICKET]
    for resource in range(3):
        least = np.inf
        for row in range(BLOCK):
            least = min(least, rows[row, resource])
        blocks[block, resource] = least


@kernel
def _room(table: Floats, line: int, free: Floats, cards: Floats, masks: Mask, devices: Ints) -> int:
    """For how many of a line's instances these devices have room. It stops counting once they have enough."""
    cpu, memory, gpu, allowed = table[line, 0], table[line, 1], table[line, 2], int(table[line, DEVICES])
    room, enough = 0, max(table[line, INSTANCES], table[line, MISSING])
    for device in devices:
        if packing.has_room(free, device, cpu, memory, gpu) and masks[allowed, device]:
            room += packing.slots(free, cards, device, cpu, memory, gpu)
            if room >= enough:
                break
    return room


@kernel
def _search(
    table: Floats,
    blocks: Floats,
    freed: Ints,
    everywhere: Ints,
    free: Floats,
    cards: Floats,
    masks: Mask,
    turn: int,
    every: bool,
    found: Ints,
) -> int:
    """Write due lines into `found`, and return how many. If none, count the freed room towards each line."""
    roomiest, count, gains = np.full((1, 3), -1.0), 0, []
    for device in freed:
        for resource in range(3):
            roomiest[0, resource] = max(roomiest[0, resource], free[device, resource])
    for block in range(len(blocks)):
        if not _may_fit(blocks, block, roomiest):
            continue
        if count and not every and _after(blocks, block, table, found[0]):
            continue
        for line in range(block * BLOCK, (block + 1) * BLOCK):
            if not _may_fit(table, line, roomiest) or table[line, TRIED_IN] == turn:
                continue
            if count and not every and _after(table, line, table, found[0]):
                continue
            gained = _room(table, line, free, cards, masks, freed) if table[line, MISSING] else 0
            if gained < table[line, MISSING]:
                gains.append((line, gained))
                continue
            if gained < table[line, INSTANCES]:  # room may have been counted twice, or have gone to others
                missing = table[line, INSTANCES] - _room(table, line, free, cards, masks, everywhere)
                if missing > 0:
                    table[line, MISSING], table[line, TRIED_IN] = missing, turn
                    continue
            count = count + 1 if every else 1
            found[count - 1] = line
    if not count:
        for line, gained in gains:
            table[line, MISSING] -= gained
    return count
