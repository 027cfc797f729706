"""Which files a report owns, and CSV that is safe to open in a spreadsheet."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sim.storage import write_text

_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Outputs:
    """A folder may hold a report, an evaluation and the user's own files, so each clears only its own."""

    page: str
    figures: str
    tables: str

    def clear(self, folder: Path) -> None:
        (folder / self.page).unlink(missing_ok=True)
        owned = {
            "figures": rf"({self.figures})(-\d+)?\.(pdf|png)",
            "tables": rf"({self.tables})\.(csv|md|tex)",
        }
        for part, pattern in owned.items():
            for file in list((folder / part).glob("*")):
                if re.fullmatch(pattern, file.name):
                    file.unlink(missing_ok=True)


REPORT = Outputs(
    "report.html",
    "efficiency|timeline|distributions|sweep|heat_map|value_of_prediction|predictor_errors|topology"
    "|fit_and_shortfall|course|ablation|ranking|trade_off|tier_efficiency",
    "comparison|own_metrics|allocation|differences|jobs|waits|tiers|predictor_errors"
    "|following|pools|rates|links|assumptions|ledger|absent_runs|tier_allocation|bills",
)
EVALUATION = Outputs(
    "evaluation.html",
    "predictions|horizons|forecasts",
    "predictors|distributions|forecasters|features|states|quantiles|scored",
)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    safe = table.copy(deep=False)
    for name, kind in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(kind) and any(
            _inert(it) is not it for it in table[name].unique()
        ):
            safe[name] = pd.Series(list(map(_inert, table[name].tolist())), table.index, object)
    write_text(path, safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n"))


def _inert(value: Any) -> Any:
    """An apostrophe makes a spreadsheet read a would-be formula as text."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value
