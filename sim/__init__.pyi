from .api.evaluating import evaluate
from .api.explaining import explain
from .api.preparing import init, validate
from .api.redoing import rebuild, reproduce
from .api.running import RunsFailed, plan, run
from .api.searching import capacity, tune
from .checks import check
from .errors import ContinuumError, PluginError
from .evaluation.evaluation import Evaluation
from .live.collecting import collect
from .live.scheduling import kube, kube_rbac
from .model.actions import Migrate, Placement, Preempt, Rescale, Resize, Sleep, Wake
from .model.arrays import Floats, Ints, Mask, kernel
from .model.columns import REQUESTS, TARGETS, Columns, features
from .model.draws import uniform
from .model.job import Hold, Job, Outcome, Prediction, Resources, Running, Task, Workflow
from .model.pasts import Pasts
from .model.profiles import Neighbour, Situation, interfered
from .model.reader import Reader, Tables
from .model.recording import Forecast, Recording
from .model.rounding import EPS, SLIVER_S
from .model.space import Space
from .model.trace import Ledger
from .plugins.saving import load_model, save_model
from .prediction.forecaster import Forecaster
from .prediction.predictor import ArrayPredictor, Predictor
from .report.capacity import Savings
from .report.results import Results
from .scenario.catalogue import catalogue
from .scenario.reference import schema
from .scheduling.cluster import Cluster, Demand, Outlook, User
from .scheduling.greedy import Greedy, Slots
from .scheduling.holdback import Holdback
from .scheduling.loop import Loop
from .scheduling.part import Part, Queue
from .scheduling.scheduler import Scheduler
from .scheduling.signal_view import SignalView
from .scheduling.waitlist import Waiting, Waitlist
from .simulation.simulation import Simulation
from .study.reproduction.differences import Reproduction
from .traces.download.fetch import fetch
from .traces.inspect import Inspection, inspect, read_recordings, read_tasks
from .tuning.outcome import Tuning

__all__ = [
    "EPS",
    "REQUESTS",
    "SLIVER_S",
    "TARGETS",
    "ArrayPredictor",
    "Cluster",
    "Columns",
    "ContinuumError",
    "Demand",
    "Evaluation",
    "Floats",
    "Forecast",
    "Forecaster",
    "Greedy",
    "Hold",
    "Holdback",
    "Inspection",
    "Ints",
    "Job",
    "Ledger",
    "Loop",
    "Mask",
    "Migrate",
    "Neighbour",
    "Outcome",
    "Outlook",
    "Part",
    "Pasts",
    "Placement",
    "PluginError",
    "Prediction",
    "Predictor",
    "Preempt",
    "Queue",
    "Reader",
    "Recording",
    "Reproduction",
    "Rescale",
    "Resize",
    "Resources",
    "Results",
    "Running",
    "RunsFailed",
    "Savings",
    "Scheduler",
    "SignalView",
    "Simulation",
    "Situation",
    "Sleep",
    "Slots",
    "Space",
    "Tables",
    "Task",
    "Tuning",
    "User",
    "Waiting",
    "Waitlist",
    "Wake",
    "Workflow",
    "capacity",
    "catalogue",
    "check",
    "collect",
    "evaluate",
    "explain",
    "features",
    "fetch",
    "init",
    "inspect",
    "interfered",
    "kernel",
    "kube",
    "kube_rbac",
    "load_model",
    "plan",
    "read_recordings",
    "read_tasks",
    "rebuild",
    "reproduce",
    "run",
    "save_model",
    "schema",
    "tune",
    "uniform",
    "validate",
]
