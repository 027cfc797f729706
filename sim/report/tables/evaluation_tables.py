"""The tables of `continuum evaluate`, after those of the UtilML and RUMP papers."""

from collections.abc import Iterator

import pandas as pd

from sim.evaluation.evaluation import Evaluation
from sim.metrics.measures import HIGHER, LOWER, Measure
from sim.report.tables.result_tables import ERRORS, STAND_IN, target_names
from sim.report.tables.settings import NOT_RECORDED, plugin, section
from sim.report.tables.table import Table
from sim.report.words import marked, number, rests_on, show, text, workload_name
from sim.study.command import anonymous

_FORECASTS = {
    "mae_free_cores": Measure("MAE, 1 to h", "", LOWER, "The mean absolute error over the next h steps."),
    "rmse_free_cores": Measure(
        "RMSE, 1 to h", "", LOWER, "The root of the mean squared error over those steps."
    ),
    "mae_free_cores_at_step": Measure("MAE at h", "", LOWER, "The mean absolute error at step h alone."),
    "rmse_free_cores_at_step": Measure(
        "RMSE at h", "", LOWER, "The root of the mean squared error at that step."
    ),
    "state_accuracy": Measure(
        "State accuracy", "%", HIGHER, "The steps whose usage state was forecast rightly."
    ),
    "held_state_accuracy": Measure("If the state is held", "%", 0, "The same, for forecasting no change."),
    "fit_s": Measure("Training", "CPU s", LOWER, "The processor time that training took."),
    "forecast_s": Measure("Forecast", "CPU ms", LOWER, "The processor time that one forecast took."),
}
_COVERAGE = (
    "The share of actual values that were no higher than the quantile. It should be close to its level."
)
_UPDATES = Measure(
    "Learnt in the test", meaning="The tasks that it learnt from as they ended, during the test."
)
_PINBALL = "The error of a quantile q, in which too low a forecast weighs q and too high a one 1 − q."


def evaluation_tables(scored: Evaluation) -> Iterator[Table]:
    yield _scored(scored)
    if len(scored.predictors):
        yield from (_predictors(scored.predictors), _distributions(scored))
    if len(scored.forecasters):
        yield from (_forecasters(scored.forecasters), _features(scored.forecasters))
    if len(scored.quantiles):
        yield _quantiles(scored.quantiles)
    if len(scored.states):
        yield _states(scored)


def with_facts(scored: Evaluation, name: str) -> pd.DataFrame:
    """An evaluation's table, with the `oracle` and `basis` that only the two tables of scores hold."""
    table: pd.DataFrame = getattr(scored, name)
    if table.empty or "oracle" in table:
        return table
    if "predictor" in table:
        return table.merge(scored.predictors[["predictor", "workload", "oracle", "basis"]].drop_duplicates())
    return table.merge(scored.forecasters[["forecaster", "set", "oracle", "basis"]].drop_duplicates())


def _columns(rows: pd.DataFrame, measures: dict[str, Measure]) -> list[tuple[Measure, list[str]]]:
    return [(how, [show(how, value) for value in rows[name]]) for name, how in measures.items()]


def _names(rows: pd.DataFrame, kind: str) -> dict[str, list[str]]:
    return {kind.capitalize(): list(map(marked, rows[kind], rows["oracle"]))}


def by_target(rows: pd.DataFrame) -> list[str]:
    parts = zip(rows["workload"], target_names(rows["target"]), rows["basis"], strict=True)
    return [f"{workload_name(workload)}, {target}: {rests_on(basis)}" for workload, target, basis in parts]


def by_recording(rows: pd.DataFrame) -> list[str]:
    parts = zip(rows["set"], rows["recording"], rows["basis"], strict=True)
    return [f"{text(name)}, {text(recording)}: {rests_on(basis)}" for name, recording, basis in parts]


def _scored(scored: Evaluation) -> Table:
    """What each label of a model or of data stands for."""
    record = anonymous(scored.record)
    given, found = record["configuration"], {}
    for kind in ("predictors", "forecasters"):
        for label, model in record.get("plugins", given["evaluate"])[kind].items():
            found[f"{kind[:-1].capitalize()} {label}"] = plugin(model)
    for kind in ("workloads", "recordings"):
        for name, source in given[kind].items():
            found[f"{kind[:-1].capitalize()} {name}"] = section(source, kind, name)
    scoring = {key: it for key, it in given["evaluate"].items() if key not in ("predictors", "forecasters")}
    found["Scoring"] = section(scoring, "evaluate")
    found["Time"] = section({"batch": given["time"]["batch"]}, "time")
    found["Version"] = f"continuum-sim {record['version']}"
    rows = pd.DataFrame(found.items(), columns=["label", "meaning"])
    note = f"""Defaults are included. evaluation.json has the whole configuration, and the hashes of the data's files.
        {NOT_RECORDED * ("plugins" not in record)}"""
    return Table.of("scored", "Models and data", note, rows, {"Label": rows["label"], "Is": rows["meaning"]})


def _predictors(rows: pd.DataFrame) -> Table:
    measures = {
        "tasks": Measure("Tasks"),
        "updated_on": _UPDATES,
        **ERRORS,
        "quantile": Measure("Quantile", "%"),
    }
    measures |= {"coverage": Measure("Coverage", "%", 0, _COVERAGE), "fit_s": _FORECASTS["fit_s"]}
    note = f"""On the test part. Over (OE) is the share of tasks that used no more than was predicted, and
        under (UE) is the rest. Waste is the share of the predicted resource-time that went unused. MAPE
        leaves out actual zeros. {STAND_IN}"""
    labels, columns = _names(rows, "predictor"), _columns(rows, measures)
    return Table.of("predictors", "Predictor errors", note, rows, labels, columns, by_target(rows))


def _distributions(scored: Evaluation) -> Table:
    rows = with_facts(scored, "distributions")
    figures = ["mean", "std", "min", "25%", "50%", "75%", "max"]
    # Predictors that scored the same tasks share one row of actual values.
    rows = rows[(rows["of"] != "actual") | ~rows.duplicated(["workload", "target", "of", *figures])]
    pairs = zip(_names(rows, "predictor")["Predictor"], rows["of"], strict=True)
    labels = {"Values": ["(actual)" if of == "actual" else name for name, of in pairs]}
    columns = [(Measure(name.capitalize()), rows[name].map(number)) for name in figures]
    title, note = "Actual and predicted values", "On the test part."
    return Table.of("distributions", title, note, rows, labels, columns, by_target(rows))


def _forecasters(scores: pd.DataFrame) -> Table:
    keys = ["set", "basis", "horizon", "forecaster", "oracle"]
    means = scores.groupby(keys, sort=False, as_index=False)[list(_FORECASTS)].mean()
    means = means.assign(recording="all recordings")
    several = scores[scores.groupby("set")["recording"].transform("nunique") > 1]
    rows = pd.concat([means, several[means.columns]], ignore_index=True)
    note = """Errors are in free cores, as a mean over steps 1 to h and at step h alone. Each set's mean
        comes first. State accuracy, over steps 1 to h, is worth only its gain over holding the state."""
    labels = _names(rows, "forecaster") | {"h": rows["horizon"].tolist()}
    return Table.of(
        "forecasters", "Forecaster errors", note, rows, labels, _columns(rows, _FORECASTS), by_recording(rows)
    )


def _features(scores: pd.DataFrame) -> Table:
    features = [name[4:] for name in scores if f"{name}_at_step" in scores and str(name).startswith("mae_")]  # type: ignore[index]
    measures = {
        name.replace("_free_cores", ""): how for name, how in _FORECASTS.items() if "free_cores" in name
    }
    parts = []
    for feature in (name for name in features if name != "free_cores"):
        names = {
            f"{kind}_{feature}{at}": f"{kind}{at}" for kind in ("mae", "rmse") for at in ("", "_at_step")
        }
        means = scores.groupby(["set", "basis", "horizon", "forecaster", "oracle"], sort=False)[
            list(names)
        ].mean()
        parts.append(means.rename(columns=names).dropna(how="all").reset_index().assign(feature=feature))
    rows = pd.concat(parts, ignore_index=True)
    labels = _names(rows, "forecaster") | {"h": rows["horizon"].tolist()}
    note, headings = "Means over a set's recordings.", by_recording(rows.assign(recording=rows["feature"]))
    return Table.of(
        "features", "Forecaster errors per feature", note, rows, labels, _columns(rows, measures), headings
    )


def _quantiles(scores: pd.DataFrame) -> Table:
    keys = ["set", "of", "feature", "basis", "horizon", "forecaster", "oracle"]
    rows = scores.drop_duplicates(keys)[keys].sort_values(keys[:5], kind="stable", ignore_index=True)
    measures = {}
    for name, rest in (("pinball_loss", ("", LOWER, _PINBALL)), ("coverage", ("%", 0, _COVERAGE))):
        for level, own in scores.groupby("quantile"):
            rows[f"{name}_{level:g}"] = rows[keys].merge(own, how="left")[name]
            measures[f"{name}_{level:g}"] = Measure(f"{name.split('_')[0].capitalize()} at {level:g}", *rest)
    parts = rows[keys[:4]].itertuples(index=False)
    headings = [f"{text(name)} ({of}), {feature}: {rests_on(basis)}" for name, of, feature, basis in parts]
    note = """At step h alone. The pinball loss is in cores, GB or GPUs, and lower is better. Coverage is the share of
        values that were no higher than the quantile, and should be close to its level."""
    labels = _names(rows, "forecaster") | {"h": rows["horizon"].tolist()}
    return Table.of(
        "quantiles", "Forecasters' quantiles", note, rows, labels, _columns(rows, measures), headings
    )


def _states(scored: Evaluation) -> Table:
    rows = with_facts(scored, "states")
    shares = {name: Measure(name.capitalize(), "%") for name in ("correct", "wrong", "unknown")}
    labels = _names(rows, "forecaster") | {"State": rows["state"].tolist()}
    note = """One step ahead. A label's main state is the hidden state that it meets most often in
        training. Wrong is another label's main state, and unknown is any other."""
    columns = _columns(rows, {"steps": Measure("Steps")} | shares)
    return Table.of("states", "Usage states", note, rows, labels, columns, by_recording(rows))
