"""Everything that a scenario can name."""

import inspect
from collections.abc import Iterator

import pandas as pd

from sim.errors import ContinuumError
from sim.plugins.loading import KINDS, find_class, find_reader, registered
from sim.scenario import pools, workflows
from sim.scenario.document import bundled, open_scenario
from sim.scenario.sources import AnyRecordings, AnyWorkload, source_sections
from sim.scenario.surroundings import AnyMovers, AnySignal
from sim.scheduling.greedy import Greedy


def catalogue() -> pd.DataFrame:
    """The `kind`, `name` and `description` of each plugin, source, preset and bundled scenario, and a
    scheduler's `parts`."""
    rows = [(*entry, "")[:4] for entry in _entries()]
    return pd.DataFrame(rows, columns=["kind", "name", "description", "parts"])


def _first_line(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def _parts(plugin: type) -> str:
    return (
        "; ".join(f"{slot}: {part}" for slot, part in plugin.parts.items())
        if issubclass(plugin, Greedy)
        else ""
    )


def _entries() -> Iterator[tuple[str, ...]]:
    for kind in KINDS:
        for name in sorted(registered(kind)):
            try:
                yield kind, name, _first_line(found := find_class(kind, name)), _parts(found)
            except ContinuumError as error:
                yield kind, name, f"Not usable: {error}"
    sections = source_sections(AnyWorkload)
    for name in dict.fromkeys([*sections, *sorted(registered("reader"))]):
        try:
            yield "workload source", name, _first_line(sections.get(name) or find_reader(name).read)
        except ContinuumError as error:
            yield "workload source", name, f"Not usable: {error}"
    for kind, union in (("recording", AnyRecordings), ("signal", AnySignal), ("mover", AnyMovers)):
        for name, section in source_sections(union).items():
            yield f"{kind} source", name, _first_line(section)
    for name, shapes in pools.PRESETS.items():
        sizes = sorted(
            {f"{shape['cores']} cores, {shape['memory']} GB, {shape.get('gpus', 0)} GPUs" for shape in shapes}
        )
        yield "pool preset", name, "; ".join(sizes)
    yield from (("workflow preset", name, " → ".join(stages)) for name, stages in workflows.PRESETS.items())
    yield from (
        ("scenario", name, open_scenario(path).values.get("description", ""))
        for name, path in bundled().items()
    )
