"""Print our figures beside the references: `python -m validation [PART ...]`. The exit status is 1 after a miss."""

import sys

import sim
from validation import (
    cold_starts,
    fgd,
    gavel,
    gavel_types,
    gpu_sharing,
    kth,
    pi_slowdown,
    pollux,
    queues,
    surf_power,
    tiresias,
)
from validation.common import Comparison

PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (
        kth,
        fgd,
        tiresias,
        gavel,
        gavel_types,
        pollux,
        surf_power,
        queues,
        gpu_sharing,
        pi_slowdown,
        cold_starts,
    )
}


def line(row: Comparison) -> str:
    verdict = "" if row.tolerance is None else f"± {row.tolerance:<9.3g}{'MISSED' if row.missed else 'met'}"
    return f"  {row.what:62}{row.ours:12,.3f}{row.reference:12,.3f}  {verdict}"


def main(names: list[str]) -> int:
    if unknown := set(names) - set(PARTS):
        sys.exit(f"There is no part '{min(unknown)}'. The parts are: {', '.join(PARTS)}.")
    failed = False
    print(f"{'Ours':>76}{'Reference':>12}  Target")
    for name in names or PARTS:
        print(f"{name}: {str(PARTS[name].__doc__).splitlines()[0]}", flush=True)
        try:
            for row in PARTS[name].compare():
                print(line(row), flush=True)
                failed |= row.missed
        except sim.ContinuumError as error:
            print(f"  {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
