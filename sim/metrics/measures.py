"""What each metric is called, what it means, and which way is better."""

from dataclasses import dataclass

HIGHER, LOWER = 1, -1
BILLS = ("energy_kwh", "carbon_kg", "cost")
RESOURCES = {"cpu": "CPU", "memory": "Memory", "gpu": "GPU"}


@dataclass(frozen=True)
class Measure:
    """A metric as readers meet it."""

    name: str
    unit: str = ""
    better: int = 0
    """`HIGHER`, `LOWER`, or 0 if neither is."""
    meaning: str = ""
    of_jobs: bool = False
    """Whether jobs that failed or never finished can bias it."""
    decimals: int = 1
    """The fewest that a percentage gets."""

    by_ratio: bool = False
    """Whether policies are compared by its ratio. Times and bills vary by orders of magnitude between replicates."""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def scale(self) -> float:
        """From the stored figure to the one shown. Shares are stored from 0 to 1."""
        return {"%": 100, "CPU ms": 1000}.get(self.unit, 1)

    @property
    def explained(self) -> str:
        direction = {HIGHER: " Higher is better.", LOWER: " Lower is better."}
        return self.meaning + direction.get(self.better, "")


def _of_resource(key: str, name: str, hours: str) -> dict[str, Measure]:
    rows = {
        "fit": ("%", HIGHER, "The smaller of demand and allocation over the larger, summed over time. "
                "Allocating too much or too little both lower it, so rank allocations by it."),
        "efficiency": ("%", HIGHER, "The share of the allocation that was demanded. "
                       "Allocating too little raises it, so read it beside the shortfall."),
        "shortfall": ("%", LOWER, "The share of demand that the allocation did not cover."),
        "utilization": ("%", HIGHER, "The share of the devices' capacity that jobs consumed."),
        "over_allocated_h": (hours, LOWER, "What was allocated and not demanded."),
        "under_allocated_h": (hours, LOWER, "What was demanded and not allocated."),
    }  # fmt: skip
    unserved = "The share of the services' demand that was not delivered, time down included."
    return {
        f"{key}_{figure}": Measure(f"{name} {figure.removesuffix('_h').replace('_', '-')}", *row)
        for figure, row in rows.items()
    } | {f"{key}_unserved_share": Measure(f"{name} unserved", "%", LOWER, unserved, decimals=3)}


_OF_JOBS = {
    "completion_mean_s": ("Mean completion", "s", "The time from a job's submission to its end. "
                          "Failed and rejected jobs are left out."),
    "completion_p95_s": ("95th percentile completion", "s", "95% of jobs ended within this time of submission."),
    "completion_p99_s": ("99th percentile completion", "s", "99% of jobs ended within this time of submission."),
    "wait_mean_s": ("Mean wait", "s", "The time that a job spent in the queue, over all its attempts."),
    "wait_p95_s": ("95th percentile wait", "s", "95% of jobs waited no longer than this."),
    "wait_p99_s": ("99th percentile wait", "s", "99% of jobs waited no longer than this."),
    "wait_max_s": ("Longest wait", "s", "The longest time that any job spent in the queue."),
    "slowdown_mean": ("Mean slowdown", "", "A completed job's completion time over its duration in the trace."),
    "bounded_slowdown_mean": ("Mean bounded slowdown", "", "Completion time over duration, at least 1. "
                              "A job shorter than 10 s counts as 10 s."),
    "finish_time_fairness": ("Worst finish-time fairness", "", "The most that any job's completion exceeded what "
                             "an equal, private share of the cluster would have given it, as a factor."),
    "makespan_s": ("Makespan", "s", "The time from the first submission to the last end."),
    "killed_share": ("Jobs killed", "%", "Of the jobs that started, those killed for memory at least once."),
    "slowed_share": ("Jobs slowed", "%", "Of the jobs that started, those that ran over 1.5 times as long "
                     "as they would on idle devices."),
    "cold_share": ("Cold starts", "%", "Of the starts that need an item, those that did not find it ready."),
    "deadline_miss_share": ("Deadlines missed", "%", "Of the jobs with a deadline, those not completed by it."),
}  # fmt: skip
_OTHERS = {
    "overutilized_share": ("Over-utilized", "%", LOWER, "Of the time that devices held a job, the share with "
                           "demand above the upper threshold on any resource."),
    "underutilized_share": ("Under-utilized", "%", LOWER, "Of the time that devices held a job, the share with "
                            "demand below the lower threshold on every resource."),
    "devices_used_mean": ("Mean devices used", "", LOWER, "How many devices held a job, as a mean over time."),
    "device_h": ("Devices awake", "device-hours", LOWER, "How long devices were awake or booting. A workload's "
                 "figure is that of its pools."),
    "energy_kwh": ("Energy", "kWh", LOWER, "What the devices drew for the window's work, however late it ran. A "
                   "workload's figure is what its jobs added, by running and by keeping devices awake."),
    "carbon_kg": ("Carbon", "kg CO2e", LOWER, "Emissions from the energy drawn, at an assumed 400 g/kWh unless "
                  "a pool sets `carbon`. A workload's figure leaves out what devices draw without any job."),
    "cost": ("Cost", "", LOWER, "Allocations, energy and device-hours at the pools' prices, in their unit."),
    "user_latency_mean_s": ("Mean user latency", "s", LOWER, "The one-way latency from a service to its moving "
                            "user, as a mean over time. While a service waits, its farthest site counts."),
    "jobs_submitted": ("Jobs submitted", "", 0, "The jobs that arrived in the measured window, and starved ones."),
    "jobs_completed": ("Jobs completed", "", HIGHER, "The jobs that ran to their end."),
    "jobs_rejected": ("Jobs rejected", "", 0, "The jobs that fit no device."),
    "jobs_failed": ("Jobs failed", "", LOWER, "The jobs that were given up, as after their last retry."),
    "jobs_unfinished": ("Jobs unfinished", "", LOWER, "The jobs still waiting or running when the run ended."),
    "jobs_starved": ("Jobs starved", "", LOWER, "Jobs from before the measured window that waited to the end "
                     "of the run. They count as unfinished."),
    "dropped_share": ("Work dropped", "%", LOWER, "The share of all instance-hours in jobs that failed or were "
                      "rejected, or in which a service was down."),
    "earlier_wait_h": ("Wait of earlier jobs", "h", LOWER, "How long jobs from before the measured window waited "
                       "from its start on. The mean wait and the mean completion include it."),
    "memory_kills": ("Memory kills", "", LOWER, "How often a job was killed for want of memory."),
    "owner_evictions": ("Owner evictions", "", LOWER, "How often a device's owner took back a job's memory."),
    "overcommit_evictions": ("Overcommit evictions", "", LOWER, "How often a job was evicted because its device "
                             "had promised more memory than it has."),
    "interruptions": ("Interruptions", "", 0, "How often a job lost a device that went away."),
    "preemptions": ("Preemptions", "", LOWER, "How often the scheduler sent a running job back to the queue."),
    "resizes": ("Resizes", "", LOWER, "How often the scheduler changed a running job's allocation."),
    "migrations": ("Migrations", "", LOWER, "How often the scheduler moved a running job."),
    "rescales": ("Rescales", "", LOWER, "How often the scheduler changed an elastic job's number of instances."),
    "cold_starts": ("Number of cold starts", "", LOWER, "How often a job did not find its item ready."),
    "warm_starts": ("Number of warm starts", "", 0, "How many jobs found their item ready at their first start."),
    "jain_index": ("Jain's index", "", HIGHER, "How evenly users were served, by their jobs' duration over their "
                   "completion time. It is 1 if all fared alike, and 1 ÷ n if one of n got everything."),
    "lost_work_h": ("Lost work", "instance-hours", LOWER, "Work that had to be done again."),
    "overhead_h": ("Overhead", "instance-hours", LOWER, "Time spent booting, setting up, starting, saving, restoring "
                   "and migrating."),
    "load": ("Load", "", 0, "What the window's jobs requested, over their devices' capacity × speed."),
    "effective_load": ("Effective load", "", 0, "The load, in results of release 0.1. Their `load` leaves speed out."),
    "repeats": ("Repeats", "", 0, "How often each job of the source was played."),
}  # fmt: skip
MEASURES = {
    **_of_resource("cpu", "CPU", "core-hours"),
    **_of_resource("memory", "Memory", "GB-hours"),
    **_of_resource("gpu", "GPU", "GPU-hours"),
    **{
        key: Measure(name, unit, LOWER, meaning, True, by_ratio=unit != "%")
        for key, (name, unit, meaning) in _OF_JOBS.items()
    },
    "availability": Measure(
        "Availability", "%", HIGHER, "The share of the services' lifetime in which they ran.", decimals=3
    ),
    **{
        key: Measure(*row, by_ratio=key in (*BILLS, "device_h", "user_latency_mean_s"))
        for key, row in _OTHERS.items()
    },
}


def measure(metric: str) -> Measure:
    """A user's own metric goes by its name, and neither way is known to be better."""
    return MEASURES.get(metric) or Measure(metric, meaning="One of your own metrics.", of_jobs=True)


def resource_of(metric: str) -> str | None:
    """The one resource whose use a metric rests on, if there is one."""
    if metric == "killed_share":
        return "memory"
    return resource if metric in MEASURES and (resource := metric.partition("_")[0]) in RESOURCES else None
