"""How each of these readers finds its files, and tells its format from others."""

import re
from functools import partial
from pathlib import Path

from sim.model.reader import Reader
from sim.traces.readers import alibaba_2020, alibaba_2023, bitbrains, history, nextflow, swf
from sim.traces.readers.alibaba_2020_tables import TASKS, find_tables
from sim.traces.tables.delimited import has_columns, head_of

_pod_list = partial(alibaba_2023.find_file, name=alibaba_2023.PODS)


def _is_alibaba_2020(path: Path) -> bool:
    file = find_tables(path)[TASKS]
    return TASKS in file.name.lower() or has_columns(file, "plan_cpu", "plan_mem", "inst_num")


def _is_swf(path: Path) -> bool:
    rows = (line.split() for line in head_of(swf.find_file(path)) if line.strip()[:1] not in ("", ";"))
    first = next(rows, [])
    return len(first) == len(swf.FIELDS) and all(re.fullmatch(r"-?[\d.]+", cell) for cell in first)


def _is_nextflow(path: Path) -> bool:
    return any(
        has_columns(nextflow.find_file(path), "realtime", field) for field in ("%cpu", "peak_rss", "hash")
    )


def _is_bitbrains(path: Path) -> bool:
    file = bitbrains.find_files(path, 1)[0]
    return has_columns(file, "cpu_usage_mhz") or has_columns(file, "CPU usage [MHZ]")


def _is_history(path: Path) -> bool:
    with history.connect(path):
        return True


ALIBABA_2020 = Reader(alibaba_2020.read_trace, lambda path: find_tables(path).values(), _is_alibaba_2020)
ALIBABA_2023 = Reader(
    alibaba_2023.read_trace, _pod_list, lambda path: has_columns(_pod_list(path), "cpu_milli", "gpu_milli")
)
BITBRAINS = Reader(bitbrains.read_trace, bitbrains.find_files, _is_bitbrains)
HISTORY = Reader(history.read_trace, recognises=_is_history)
NEXTFLOW = Reader(nextflow.read_trace, nextflow.find_file, _is_nextflow)
SWF = Reader(swf.read_trace, swf.find_file, _is_swf)
