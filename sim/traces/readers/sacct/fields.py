"""The fields of sacct that are read, and the command that prints them."""

import re

from sim.scenario.table_file import plain

COMMAND = (
    "sacct --allusers --duplicates --parsable2 --starttime now-30days --format "
    "JobID,User,Partition,State,Submit,Eligible,Start,End,Elapsed,Timelimit,NNodes,AllocCPUS,ReqMem,AllocTRES,"
    "NTasks,TotalCPU,MaxRSS,AveRSS,JobName > jobs.txt"
)
EXPORT = f"Export the jobs again with:\n  {COMMAND}"

FIELDS = {
    **dict.fromkeys(("JobID", "JobIDRaw"), "id"),
    **dict.fromkeys(("JobName", "User", "UID", "Partition", "Cluster"), "text"),
    "State": "state",
    **dict.fromkeys(("Submit", "Eligible", "Start", "End"), "time"),
    **dict.fromkeys(("Elapsed", "Suspended", "Timelimit", "TotalCPU", "UserCPU", "SystemCPU"), "duration"),
    **dict.fromkeys(("ElapsedRaw", "TimelimitRaw", "AllocCPUS", "NCPUS", "ReqCPUS"), "count"),
    **dict.fromkeys(("NNodes", "AllocNodes", "ReqNodes", "NTasks"), "count"),
    **dict.fromkeys(("ReqMem", "MaxRSS", "AveRSS"), "size"),
    **dict.fromkeys(("AllocTRES", "ReqTRES"), "list"),
}

UNFINISHED = (
    *("RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "SIGNALING", "STAGE_OUT", "STOPPED"),
    "POWER_UP_NODE",
)
KILLED = ("CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "PREEMPTED", "NODE_FAIL", "DEADLINE", "REQUEUED")
STATES = (
    *("COMPLETED", "FAILED", "PENDING", "BOOT_FAIL", "RESIZING", "REVOKED", "LAUNCH_FAILED", "SPECIAL_EXIT"),
    *("REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", *UNFINISHED, *KILLED),
)

FREE_TEXT = re.compile(
    "jobname|constraints|.*comment|extra|submitline|workdir|std(in|out|err)|nodelist|partition|flags|licenses"
)
"""sacct quotes nothing, so these fields may hold the delimiter."""
OUTCOME = re.compile(
    "(max|ave|min|tresusage|elapsed|cputime|consumed|planned|resvcpu).*|.*exitcode|(total|user|system)cpu"
    "|eligible|start|end|state|suspended|restarts|nodelist|failednode|reason|flags|priority|reserved"
)
"""The fields that nobody knows at submission."""
OTHERS = re.compile(
    f"{FREE_TEXT.pattern}|{OUTCOME.pattern}|(reqcpu|req.?res|allocgres|qos|wckey|reserv).*|account|group|gid|"
)
"""The fields that exports usually have besides `FIELDS`."""


_BEGINNINGS = {name[:length].lower(): name for name in reversed(FIELDS) for length in range(4, len(name) + 1)}
_SPELLINGS = _BEGINNINGS | {name.lower(): name for name in FIELDS}


def field(name: str) -> str:
    """sacct takes a name in any case, with a width, or by its beginning, and a narrow header cuts it."""
    name = name.partition("%")[0].strip(' "')
    return _SPELLINGS.get(plain(name), name)
