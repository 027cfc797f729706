"""The `workloads` and `recordings` sections: where jobs and owners' load come from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    ValidationInfo,
    model_validator,
)

from sim import limits
from sim.errors import ContinuumError, suggest
from sim.model.columns import SUBMITTED, TARGETS, USES
from sim.plugins.loading import find_object, find_reader, registered
from sim.plugins.spec import checked_arguments
from sim.scenario.section import Location, Names, Section, beside_scenario, one_or_more, problem
from sim.scenario.table_file import TableFile, plain
from sim.scenario.units import Amount, Factor, Rate, Seconds, Share, Size, Span
from sim.scenario.workflows import Workflow

TASK_COLUMNS = {
    "job": "text",
    "submit_s": "time",
    "duration_s": "duration",
    "cpu_request": "count",
    "memory_request": "size",
    "instances": "count",
    "gpu_request": "count",
    "duration_request": "duration",
    "cpu_use": "count",
    "memory_use": "size",
    "memory_peak": "size",
    "gpu_use": "count",
    "gpu_memory_peak": "size",
    "user": "text",
    "group": "text",
    "role": "text",
    "gpu_types": "text",
    "origin": "text",
    "input_gb": "size",
    "output_gb": "size",
    "deadline_s": "duration",
    "priority": "rank",
    "start_s": "time",
    "end_s": "time",
    "after": "text",
    "delay_s": "duration",
    "profile": "text",
    "work": "count",
    "min_instances": "count",
    "max_instances": "count",
    "needs": "text",
}
USAGE_COLUMNS = {
    "job": "text",
    "role": "text",
    "time_s": "time",
    "cpu": "count",
    "memory": "size",
    "gpu": "count",
    "gpu_memory": "size",
}
PROFILE_COLUMNS = dict.fromkeys(("profile", "gpu_type", "kind"), "text") | dict.fromkeys(
    ("gpus", "nodes", "throughput"), "count"
)
PAIR_COLUMNS = {"profile": "text", "other": "text", "gpu_type": "text", "speed": "count"}
ITEM_COLUMNS = {"item": "text", "size": "size", "setup": "duration", "site": "text"}
SAMPLE_COLUMNS = {"time_s": "time", "cpu": "count", "memory": "size", "state": "text"}
OUTCOMES = (*TARGETS, *USES, "ended_s", "killed", "work")
RECORDED_TIMES = ("start_s", "end_s")
NEXTFLOW_OUTCOMES = (
    "realtime",
    "duration",
    "start",
    "complete",
    "%cpu",
    "%mem",
    "rss",
    "peak_rss",
    "status",
    "exit",
)


def _located(reader: str, info: ValidationInfo) -> str:
    file, _, function = reader.rpartition(":")
    return f"{beside_scenario(Path(file), info)}:{function}" if file.endswith(".py") else reader


def _function(given: str, info: ValidationInfo) -> str:
    if ":" not in given:
        raise problem("name a function, as in `pace.py:pace`.")
    try:
        # A reader is a function too.
        if not callable(find_object(name := _located(given, info), None, "reader")):
            raise problem(f"'{given}' is not a function.")
    except ContinuumError as error:
        raise problem(str(error)) from error
    return name


class SideTable(TableFile):
    """A table that goes with a workload. A bare path stands for `{path: ...}`."""

    KINDS: ClassVar[dict[str, str]]

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | Path) else given

    @model_validator(mode="after")
    def _columns(self) -> Self:
        return self._check_columns(self.KINDS)


class UsageTable(SideTable):
    """Use over time: `job`, `time_s` from its start, and any of `cpu`, `memory`, `gpu`, `gpu_memory` and `role`."""

    KINDS = USAGE_COLUMNS


class ProfilesTable(SideTable):
    """Throughputs: `profile`, `throughput` in work a second, and any of `gpu_type`, `kind`, `gpus` and `nodes`."""

    KINDS = PROFILE_COLUMNS
    path: Location | None = None  # type: ignore[assignment]
    """A CSV or Parquet file. Default: assumed figures for four kinds of training job, on `V100` and `T4`."""
    measured_on: str | None = None
    """The GPU type or kind on which a job takes its `duration_s`. Needed if the table has several."""
    draw: bool = False
    """Draw a profile for each group of GPU jobs that has none. The results are marked as modelled."""
    error: Amount = 0.0
    """Schedulers see each throughput off by a log-normal factor, whose logarithm has this standard deviation."""


class PairsTable(SideTable):
    """Speeds beside another job on one GPU: `profile`, `other`, `speed` and perhaps `gpu_type`."""

    KINDS = PAIR_COLUMNS


class Items(SideTable):
    """What the jobs' `needs` name, such as images or models. The keys hold for each item, unless a table differs."""

    KINDS = ITEM_COLUMNS
    path: Location | None = None  # type: ignore[assignment]
    """A table of `item` and any of `size`, `setup` and `site`."""
    size: Size | None = None
    """The space that one takes in a device's `cache`. Default: 0."""
    setup: Seconds | None = None
    """The time to make one ready on a device, once it is there. Default: 0."""
    site: str | None = None
    """The pool or site from which they are pulled. Default: nothing is sent."""


class Overheads(Section):
    """Times for which a job holds its capacity without doing any work."""

    start: Seconds = 0.0
    """Before every attempt, once its input has arrived."""
    save: Seconds = 0.0
    """When it is preempted or migrates."""
    restore: Seconds = 0.0
    """When it takes up saved work: after a preemption, a migration or a checkpoint."""


class LargestInstance(Section):
    """The most that one instance may ask of one device. Give one or more."""

    cores: Annotated[Amount, Field(gt=0)] | None = None
    """Such as a node's cores."""
    memory: Annotated[Size, Field(gt=0)] | None = None
    """Such as a node's memory."""
    gpus: int | None = Field(default=None, ge=1)
    """Such as a node's GPUs."""


class Workload(Section):
    """Keys that every workload takes."""

    load: Factor | None = None
    """Requested resource-seconds, as a share of the scarcest resource × its devices' speed. Default: as recorded."""
    pools: Names = ()
    """The pools that its jobs may use, in first-fit order. Default: all."""
    origin: str | None = None
    """The pool, site or set of movers where its jobs' input lies, and where their output goes."""
    input: Size | None = None
    """The input of each job that has none in the trace."""
    output: Size | None = None
    """What each job sends back to its origin, unless the trace says. The job ends when that has arrived."""
    deadline: Span | None = None
    """From submission, for each job that has none in the trace."""
    span: LargestInstance | None = None
    """Split each larger instance of a trace into equal parts that start together, so that it can span devices."""
    checkpoint: Span | None = None
    """The work between checkpoints, from which a job resumes when its device goes. Default: none."""
    overheads: Overheads = Overheads()
    """What it costs to start, preempt or migrate a job."""
    kill_at_limit: bool = False
    """End a job, as failed, once it has run for its `duration_request`."""
    service: bool = False
    """Its jobs follow the clock: each lasts its duration from submission, and demand that is not met is lost."""
    monitor: Span | None = None
    """How often monitoring samples each job's use. Default: as often as its series do, else every 5 s."""
    profiles: ProfilesTable | None = None
    """How fast each `profile` of its jobs runs on each type and number of GPUs."""
    pairs: PairsTable | None = None
    """How fast each `profile` runs beside another on one GPU."""
    pace: Annotated[str, AfterValidator(_function)] | None = None
    """Your own model of a job's speed, as `file.py:function`. It takes a `sim.Situation`."""
    items: Items | None = None
    """The size and set-up time of what its jobs need on their devices."""
    plot: Names = ()
    """The jobs whose use, forecast and allocation are kept and drawn. Default: the three whose use moves most."""

    @model_validator(mode="before")
    @classmethod
    def _one_load(cls, given: Any) -> Any:
        if isinstance(given, dict) and "effective_load" in given:
            raise problem("write `load` in its place, which counts the devices' speed.", "effective_load")
        return given

    @model_validator(mode="after")
    def _fit_for_a_service(self) -> Self:
        if self.output and self.service:
            raise problem("a service ends by the clock, so it cannot wait for an output to arrive.", "output")
        if self.pace and self.service:
            raise problem("a service follows the clock, so it has no pace of its own.", "pace")
        return self


class PublicTrace(Workload):
    """A published trace in its official layout."""

    source: Literal["alibaba-2020", "alibaba-2023", "philly"]
    path: Location | None = None
    """A file or folder. Default: `$CONTINUUM_DATA/<source>`, else where `continuum data fetch` puts it."""
    moving_use: bool = False
    """Let each task's use move around its mean while it runs. How it moves is assumed. For the Alibaba traces."""

    @model_validator(mode="after")
    def _has_means(self) -> Self:
        if self.moving_use and not self.source.startswith("alibaba"):
            raise problem("only the Alibaba traces have means for use to move around.", "moving_use")
        return self


class OpenDc(Workload):
    """A workload of the OpenDC simulator."""

    source: Literal["opendc"]
    path: Location | None = None
    """The folder of its two files. Default: `$CONTINUUM_DATA/opendc`."""
    gpu_cores: int | None = Field(default=None, ge=1)
    """The cores of one GPU, which is what `gpu_count` counts. Default, assumed: the largest `gpu_count`."""


class SwfLog(Workload):
    """A log in the Standard Workload Format."""

    source: Literal["swf"]
    path: Location | None = None
    """A file or folder. Default: `$CONTINUUM_DATA/swf`, else where `continuum data fetch` puts it."""
    processors: Literal["allocated", "requested"] = "allocated"
    """Which field gives a job's size. The other stands in where it is missing."""
    requested_time: Literal["auto", "wall-clock", "cpu"] = "auto"
    """What the requested time limits. Only wall-clock time is a duration request. `auto` judges by the jobs."""


class OwnTrace(Workload):
    """Keys of the workloads that come from a file of the user's."""

    features: Names = ()
    """Columns of the file that predictors may see. List only what is known when a task is submitted."""

    def _check_features(self, their_outcomes: Iterable[str]) -> Self:
        outcomes = {plain(name) for name in (*OUTCOMES, *their_outcomes)}
        for name in self.features:
            if plain(name) in outcomes:
                raise problem(
                    f"'{name}' is an outcome of a task, which no predictor may see beforehand.", "features"
                )
            if name in SUBMITTED:
                advice = "Take it off the list, or rename yours if it means something else."
                raise problem(f"predictors already see a column '{name}'. {advice}", "features")
        return self


class TaskTable(OwnTrace, TableFile):
    """The user's own table, one row a task."""

    source: Literal["table"]
    usage: UsageTable | None = None
    """A second table, with each job's use over time. A bare path stands for `{path: ...}`."""
    clip: bool = False
    """A row without `submit_s` began before the trace, and one without `end_s` outlasts it. Replay the part
    within the trace. Otherwise such rows are dropped."""

    @model_validator(mode="after")
    def _columns(self) -> Self:
        mapped = [
            column.name or ours
            for ours, column in self.mapped.items()
            if ours in (*OUTCOMES, *RECORDED_TIMES)
        ]
        return self._check_columns(TASK_COLUMNS)._check_features(mapped)


class NextflowTrace(OwnTrace):
    """The trace file of a Nextflow run, in its raw or its default format."""

    source: Literal["nextflow"]
    path: Location
    """The file, or a folder with one file that has `trace` in its name."""

    @model_validator(mode="after")
    def _features(self) -> Self:
        if "submit" in map(plain, self.features):
            raise problem("predictors already see 'submit', as submit_s. Take it off the list.", "features")
        return self._check_features(NEXTFLOW_OUTCOMES)


class PodHistory(Workload):
    """The pods that `continuum data collect` has seen end."""

    source: Literal["history"]
    path: Location
    """The history database."""
    match: str = "*"
    """Read only the pods whose `namespace/name` matches this pattern, such as `batch/*`."""


class PluginTrace(OwnTrace):
    """A trace that a [reader plugin](plugins.md#a-trace-reader) reads. Any other key is an argument of the reader."""

    model_config = ConfigDict(extra="allow")

    source: str
    """The reader's registered name, such as `sacct` or `wfcommons`, or `file.py:function`."""
    path: Location
    """The file or folder that it is given."""
    _reader: str = PrivateAttr("")

    @property
    def reader(self) -> str:
        """Its name, or the whole path of its file."""
        return self._reader

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any, info: ValidationInfo) -> Any:
        name = _located(str(given["source"]), info)
        if ":" not in name and name not in registered("reader") and not name.endswith(".py"):
            valid = {*registered("reader"), *source_sections(AnyWorkload)}
            raise problem(f"'{name}' is not valid here. {suggest(name, valid)}", "source")
        try:
            own = {key: value for key, value in given.items() if key not in cls.model_fields}
            return given | checked_arguments(find_reader(name).read, own, cls.model_fields)
        except ContinuumError as error:
            raise problem(str(error), *getattr(error, "keys", ["source"])) from error

    @model_validator(mode="after")
    def _find(self, info: ValidationInfo) -> Self:
        self._reader = _located(self.source, info)
        return self._check_features(())


class Machines(Workload):
    """Keys of the workloads whose jobs are there from the start and stay, as virtual machines do."""

    service: bool = True
    """Each follows the clock, and demand that is not met is lost."""

    @model_validator(mode="after")
    def _no_load(self) -> Self:
        if self.load:
            advice = "Set `count`, or the number of devices, to change how full they are."
            raise problem(f"these jobs run all the time, so no arrival rate can be scaled. {advice}", "load")
        return self


class Bitbrains(Machines):
    """The virtual machines of the Bitbrains trace (GWA-T-12), with their use every 5 minutes."""

    source: Literal["bitbrains"]
    path: Location | None = None
    """A folder of one month's files, one such file, or a Parquet file of them all.
    Default: `$CONTINUUM_DATA/bitbrains-rnd` or `$CONTINUUM_DATA/bitbrains`."""
    count: int | None = Field(default=None, ge=1)
    """Read only this many machines, those with the lowest numbers. Default: all."""


class GenaiPods(Machines):
    """The pods of Alibaba's image service (GenTD26), with their GPU time and GPU memory. Each requests one GPU."""

    source: Literal["alibaba-genai-pods"]
    path: Location | None = None
    """A folder with the two published tables, or one joined table. Default: `$CONTINUUM_DATA/alibaba-genai`."""


class GenaiRequests(Workload):
    """The requests to Alibaba's image service (GenTD26). Each takes one GPU, and needs its base model."""

    source: Literal["alibaba-genai-requests"]
    path: Location | None = None
    """The file `lora_request_trace`, or its folder. Default: `$CONTINUUM_DATA/alibaba-genai`."""


class SyntheticServices(Machines):
    """Generated long-lived services, with a daily rhythm, noise and bursts. Every figure is assumed."""

    source: Literal["synthetic-services"]
    count: int = Field(default=100, ge=1)
    """How many services."""
    days: int = Field(default=10, ge=1, le=3650)
    """How long they all run."""
    seed: int | None = None
    """Fixes the trace, so that all runs share it and its fitted models. Default: the run's seed."""

    @model_validator(mode="after")
    def _size(self) -> Self:
        if self.count * self.days * 288 > limits.SAMPLES:
            raise problem(
                f"at 288 a day, this is more than the limit of {limits.SAMPLES:,} samples.", "count"
            )
        return self


class Generated(Workload):
    """Keys of the generated traces."""

    days: int = Field(default=7, ge=1, le=3650)
    """The trace's length."""
    rate: Rate = 120 / 3600
    """Jobs per unit of time."""
    seed: int | None = None
    """Fixes the trace, so that all runs share it and its fitted models. Default: the run's seed."""

    @model_validator(mode="after")
    def _size(self) -> Self:
        if self.days * 86_400 * self.rate > limits.JOBS:
            raise problem(f"this is more than the limit of {limits.JOBS:,} jobs.", "rate")
        return self


class SyntheticRequests(Generated):
    """Generated requests that each take one GPU and need a model, with a daily rhythm. Every figure is assumed."""

    source: Literal["synthetic-requests"]
    duration: Span = 20.0
    """The median run time."""
    models: int = Field(default=20, ge=1, le=100_000)
    """How many models there are."""
    popularity: Amount = 1.0
    """Zipf's exponent: the n-th model is asked for in proportion to 1 ÷ n to this power."""


class SyntheticTraining(Generated):
    """Generated training jobs of 1 to 8 GPUs, in recurring groups. Every figure is assumed."""

    source: Literal["synthetic-training"]
    rate: Rate = 10 / 3600
    """Jobs per unit of time."""
    duration: Span = 3600.0
    """The median run time."""
    elastic: bool = False
    """Let each job run on 1 GPU up to four times its request, and at most 16. That needs `profiles`."""


class SyntheticAlibaba(Generated):
    """Generated GPU jobs with the Alibaba 2020 trace's published statistics."""

    source: Literal["synthetic-alibaba"]
    rate: Rate = 15_300 / 86_400
    """Jobs per unit of time. The default is the real trace's 15,300 a day."""
    users: int = Field(default=1300, ge=1, le=1_000_000)
    """How many users submit them."""
    regularity: Share = 0.85
    """The share of the variance in use that lies between groups of recurring jobs. It is assumed, and decides how
    well the past predicts use: at 0 not at all, and at 1 perfectly."""
    moving_use: bool = False
    """Let each task's use move around its mean while it runs. How it moves is assumed."""

    @model_validator(mode="after")
    def _samples(self) -> Self:
        # 2 each for 3 tasks a job.
        if self.moving_use and self.days * 86_400 * self.rate * 6 > limits.SAMPLES:
            raise problem(f"so many jobs pass the limit of {limits.SAMPLES:,} samples.", "moving_use")
        return self


class Arrivals(Workload):
    """Keys of the workloads that arrive at random for as long as the run lasts."""

    rate: Rate | None = None
    """Poisson arrivals per unit of time. Give this or a load."""
    count: int | None = Field(default=None, ge=1, le=limits.JOBS)
    """Stop after this many. Default: go on through the run. Without `time.measure`, that is until the traces' last
    arrival, and for at least an hour."""

    @model_validator(mode="after")
    def _one_pace(self) -> Self:
        if self.rate and self.load:
            raise problem("give either 'rate' or 'load', not both.", "load")
        if self.span:
            raise problem("only the jobs of a trace can span devices.", "span")
        if self.profiles or self.pairs:
            raise problem("only the jobs of a trace have profiles.", "profiles" if self.profiles else "pairs")
        if self.items and self.items.path:
            raise problem("only a trace's items can be a table. Give `size` and `setup` for all.", "items")
        return self


class EdgeTasks(Arrivals):
    """Generated short CPU tasks with a deadline. Without `rate` or `load`, 1,000 arrive an hour."""

    source: Literal["edge-tasks"]
    duration: Span = 20.0
    """The median run time at speed 1."""
    cores: Amount = 1.0
    """The median request. Applications ask for half of it, all of it or twice as much."""
    memory: Size = 0.25
    """The median request, likewise."""
    slack: Factor = 10.0
    """Without `deadline`, each task has this many times its application's usual run time."""
    applications: int = Field(default=20, ge=1, le=100_000)
    """How many recurring kinds of task there are. With `items`, each needs one of its own."""
    popularity: Amount = 0.0
    """Zipf's exponent: the n-th application runs in proportion to 1 ÷ n to this power."""


class Workflows(Arrivals):
    """Workflows that arrive at random, or at given times."""

    source: Literal["workflows"]
    workflows: Annotated[tuple[Workflow, ...], BeforeValidator(one_or_more)] = Field(min_length=1)
    """Presets or definitions. Arrivals take them in turn."""
    at: Annotated[tuple[Seconds, ...], BeforeValidator(one_or_more)] = ()
    """Submission times, in place of `rate` or `load`. With none of them, each is submitted once, at 0."""

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if self.at and (self.rate or self.load):
            raise problem("give only one of 'at', 'rate' and 'load'.", "at")
        if self.service:
            raise problem("a stage waits for those before it, so it cannot follow the clock.", "service")
        return self


class Recordings(Section):
    """Keys that every set of recordings takes."""

    split: Share = Field(default=0.7, lt=1)
    """The share of each recording that forecasters train on. Devices replay the rest."""


class PiFiles(Recordings):
    """RUMP's Raspberry Pi recordings."""

    source: Literal["raspberry-pi"]
    path: Location | None = None
    """A file or folder. Default: `$CONTINUUM_DATA/raspberry-pi`, else where `data fetch` puts it."""
    match: str = "*"
    """Read only the files whose names match this pattern, such as `*random*`."""
    memory: Size | None = None
    """The recorded device's memory, for files whose names do not give it."""


class SyntheticPi(Recordings):
    """Generated recordings with the Raspberry Pi data set's statistics."""

    source: Literal["synthetic-pi"]
    pattern: Literal["random", "patterned", "irregular"] = "random"
    """The data set's two scripts, or `irregular`: stays of any length, with no fixed rhythm."""
    count: int = Field(default=4, ge=1, le=10_000)
    """How many recordings."""
    duration: Span = 12 * 3600.0
    """The length of each."""
    seed: int = 0
    """Draws the recordings. The run's seed then draws each device's recording and offset."""

    @model_validator(mode="after")
    def _size(self) -> Self:
        if not 10 * self.count <= self.count * self.duration / 5 <= limits.SAMPLES:
            raise problem(
                f"recordings need 10 samples of 5 s each, and {limits.SAMPLES:,} at most.", "duration"
            )
        return self


class SampleTable(Recordings, TableFile):
    """The user's own recording: `time_s`, `cpu` (cores), `memory` (GB) and optionally `state`."""

    source: Literal["table"]
    cores: Amount = 4.0
    """The recorded device's size."""
    step: Span | None = None
    """Each row holds until the next, sampled at this step. Default: the rows' own step if even, else 5 s."""

    @model_validator(mode="after")
    def _columns(self) -> Self:
        if "cpu" in self.mapped and (self.mapped["cpu"].unit or "").strip().lower() in ("%", "percent"):
            choice = (
                f"Write '{self.cores / 100:g} cores' if 100 is the device, or '0.01 cores' if it is a core."
            )
            raise problem(f"percent of what? {choice}", "columns", "cpu", "unit")
        return self._check_columns(SAMPLE_COLUMNS)


class DeviceHistory(Recordings):
    """The devices' load that `continuum data collect` has stored."""

    source: Literal["history"]
    path: Location
    """The history database."""
    match: str = "*"
    """Read only the devices whose names match this pattern, such as `pi-*`."""
    gap: Seconds = 60.0
    """Through a gap up to this long, the last sample holds. A longer one starts a new recording."""
    features: Annotated[
        tuple[Literal["storage", "disk_read", "disk_write", "network_in", "network_out"], ...],
        BeforeValidator(one_or_more),
    ] = ()
    """What forecasters get besides `cpu` and `memory`."""


def source_sections(union: Any) -> dict[str, Any]:
    """By `source`, the section that takes its keys."""
    sections = [next(iter(get_args(member)), member) for member in get_args(get_args(union)[0])]
    return {
        name: section for section in sections for name in get_args(section.model_fields["source"].annotation)
    }


def _section_name(given: Any) -> str | None:
    source = given.get("source") if isinstance(given, Mapping) else getattr(given, "source", None)
    return None if source is None else str(_SECTIONS.get(str(source), PluginTrace).__name__)


AnyWorkload = Annotated[
    Annotated[PublicTrace, Tag("PublicTrace")]
    | Annotated[OpenDc, Tag("OpenDc")]
    | Annotated[SwfLog, Tag("SwfLog")]
    | Annotated[TaskTable, Tag("TaskTable")]
    | Annotated[NextflowTrace, Tag("NextflowTrace")]
    | Annotated[PodHistory, Tag("PodHistory")]
    | Annotated[Bitbrains, Tag("Bitbrains")]
    | Annotated[GenaiPods, Tag("GenaiPods")]
    | Annotated[GenaiRequests, Tag("GenaiRequests")]
    | Annotated[SyntheticRequests, Tag("SyntheticRequests")]
    | Annotated[SyntheticTraining, Tag("SyntheticTraining")]
    | Annotated[PluginTrace, Tag("PluginTrace")]
    | Annotated[SyntheticServices, Tag("SyntheticServices")]
    | Annotated[SyntheticAlibaba, Tag("SyntheticAlibaba")]
    | Annotated[EdgeTasks, Tag("EdgeTasks")]
    | Annotated[Workflows, Tag("Workflows")],
    Discriminator(_section_name),
]
_SECTIONS = source_sections(AnyWorkload)
AnyRecordings = Annotated[PiFiles | SyntheticPi | SampleTable | DeviceHistory, Field(discriminator="source")]


def without_paths(section: dict[str, Any]) -> dict[str, Any]:
    """A section's keys and values, less where its files lie."""
    tables = {
        key: without_paths(section[key])
        for key in ("usage", "profiles", "pairs", "items")
        if section.get(key)
    }
    places = {"coordinates": None} if isinstance(section.get("coordinates"), str) else {}
    return {key: value for key, value in section.items() if key != "path"} | tables | places
