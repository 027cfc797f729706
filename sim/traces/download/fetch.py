"""Downloading the public traces. A file gets its name only once it is whole and checked."""

import gzip
import shutil
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from sim.errors import ContinuumError, suggest
from sim.storage import atomic, download_folder, file_digest
from sim.traces.readers import alibaba_2023, nextflow, raspberry_pi, swf
from sim.traces.unpacking import check_size

Check = str | Callable[[Path], object]


class Download(NamedTuple):
    address: str
    files: dict[str, Check]
    """By its name on the server, each with its SHA-256 or, where that is not known, a reader that must accept it."""
    terms: str
    kept_as: Mapping[str, str] = {}
    """The names that differ here. A zip becomes a folder, and a file that gains `.gz` is compressed."""
    by_path: bool = False
    """Whether its bundled scenario names it by a path under `$CONTINUUM_DATA`, and so looks nowhere else."""

    def kept(self, name: str) -> str:
        return self.kept_as.get(name, name)


_GITHUB = "https://raw.githubusercontent.com"
_WORKFLOWS = [f"trace_{name}.csv" for name in ("eager", "iwd", "mag", "methylseq")]
DOWNLOADS = {
    "alibaba-2020": Download(
        "https://aliopentrace.oss-cn-beijing.aliyuncs.com/v2020GPUTraces/{name}",
        {
            "pai_machine_spec.tar.gz": "cc0d38a4045af1b1af8179de8b1b54b1ddd995e6160d6d061a6b1000f1276c2d",
            "pai_task_table.tar.gz": "cd1d6dc3215d2a8607ccf6b6dd952b5db776df86926c73259fea7c1499ac40e5",
            "pai_job_table.tar.gz": "5aad7f7caac501136d14ed6a48e40546f825d7b0617a3a4f337e2348fe0a6cb0",
            "pai_group_tag_table.tar.gz": "722fef30b7fb7aa50dabd79155614b5423a9d65cf45a9b26c590d57725423a14",
            "pai_instance_table.tar.gz": "1bf1e423a7ce3f8d086699801c362fd56a7182abdb234139e5ebbed97995ca06",
            "pai_sensor_table.tar.gz": "9a0b82e8bdf3949281e4ba1423d9b4b34847e52799eecb138966de46da69c7a0",
        },
        "Weng et al., NSDI 2022; CC BY 4.0.",
    ),
    "alibaba-2020-samples": Download(
        _GITHUB + "/pintauroo/PlebyNet/35c29937a0e39427e40d3e8dd625ace6781d3c84/traces/{name}",
        {"cleaned_dfws.csv": "c48b97c60be75e879f24a570ab3ee4f00997bcb2b0a51625aa79028cd7767daf"},
        "Weng et al., NSDI 2022; CC BY 4.0. As sampled in pintauroo/PlebyNet.",
        kept_as={"cleaned_dfws.csv": "distributed_instances.csv"},
        by_path=True,
    ),
    "alibaba-2023": Download(
        _GITHUB + "/alibaba/clusterdata/master/cluster-trace-gpu-v2023/csv/{name}",
        {alibaba_2023.PODS: alibaba_2023.read_trace, alibaba_2023.NODES: alibaba_2023.read_machines},
        "Weng et al., ATC 2023; for research and study.",
    ),
    "nextflow": Download(
        _GITHUB + "/dos-group/sizey/ae61efb024635be1a20e63aabf639ae7d444b9c7/data/{name}",
        dict.fromkeys(_WORKFLOWS, nextflow.read_trace),
        "Sizey: Bader et al., IEEE CLUSTER 2024; no licence is stated.",
        kept_as={name: f"{name}.gz" for name in _WORKFLOWS},
        by_path=True,
    ),
    "philly": Download(
        _GITHUB
        + "/pkusys/ElasticFlow/04a0109a6acdd7d89f4cb31b6a6a7a128bee6bb0/pollux/pollux_simulator/traces/{name}",
        {"philly.csv": "ebffb3dd1589bdf4e7bcd74496201c5ded1d557d498ee14f560463f37ec353da"},
        "Jeon et al., ATC 2019; CC BY 4.0. As processed in pkusys/ElasticFlow.",
    ),
    "raspberry-pi": Download(
        "https://borealisdata.ca/api/access/dataset/:persistentId?persistentId=doi:10.5683/SP3/GOZAJE",
        {"raspberry-pi.zip": lambda folder: raspberry_pi.find_files(folder, "*")},
        "Kain, Elsayed, Chen and Hassanein, doi:10.5683/SP3/GOZAJE; CC BY-NC-SA 3.0.",
        kept_as={"raspberry-pi.zip": "raspberry-pi"},
    ),
    "swf": Download(
        "https://www.cs.huji.ac.il/labs/parallel/workload/l_lanl_cm5/{name}",
        {"LANL-CM5-1994-4.1-cln.swf.gz": swf.read_trace},
        "LANL CM-5, by Curt Canada; Parallel Workloads Archive (Feitelson, Tsafrir and Krakov, 2014).",
    ),
}


def fetch(
    source: str, to: str | Path | None = None, *, mirror: str | None = None, progress: bool = False
) -> Path:
    """Download a trace into `<to>/<source>`, and return that folder. Sound files are not fetched again,
    and one that broke off is continued.

    `mirror` is an address under which the files lie by name.
    """
    if source not in DOWNLOADS:
        raise ContinuumError(f"There is no trace '{source}' to fetch. {suggest(source, DOWNLOADS)}")
    folder, download = Path(to or download_folder()).expanduser() / source, DOWNLOADS[source]
    if mirror:
        download = download._replace(address=mirror.rstrip("/") + "/{name}")
    if missing := [name for name in download.files if not _is_sound(download, name, folder)]:
        _complete(download, missing, folder, progress)
    return folder


def _complete(download: Download, missing: list[str], folder: Path, progress: bool) -> None:
    """Files gather beside the folder until all are there, or some tables would pass for the whole trace."""
    staging = folder.with_name(f".{folder.name}.partial")
    try:
        staging.mkdir(parents=True, exist_ok=True)
        with FileLock(staging / ".lock", timeout=0):
            for name in missing:
                if not _is_sound(download, name, staging):
                    _download(download, name, staging, progress)
            folder.mkdir(exist_ok=True)
            for kept in map(download.kept, missing):
                shutil.rmtree(folder / kept, ignore_errors=True)
                shutil.move(staging / kept, folder / kept)
    except Timeout as error:
        raise ContinuumError(f"Another command is downloading into {folder}. Wait for it to end.") from error
    except OSError as error:
        raise ContinuumError(f"{folder} could not be written: {error.strerror or error}.") from error
    shutil.rmtree(staging, ignore_errors=True)


def _check(path: Path, check: Check) -> None:
    if not isinstance(check, str):
        check(path)
    elif file_digest(path) != check:
        raise ContinuumError("it does not match its known checksum.")


def _is_sound(download: Download, name: str, folder: Path) -> bool:
    try:
        _check(folder / download.kept(name), download.files[name])
    except (ContinuumError, OSError):
        return False
    return True


def _download(download: Download, name: str, folder: Path, progress: bool) -> None:
    from sim.traces.download.transfer import transfer

    address, part = download.address.replace("{name}", name), folder / f"{name}.part"
    transfer(address, part, progress)
    try:
        with atomic(folder / download.kept(name)) as draft:
            if name.endswith(".zip"):
                _unpack(part, draft)
            elif download.kept(name) == f"{name}.gz":
                draft.write_bytes(gzip.compress(part.read_bytes(), mtime=0))
            else:
                part.replace(draft)
            _check(draft, download.files[name])
    except (ContinuumError, zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ContinuumError(f"{address} was not kept: {error}") from error
    finally:
        part.unlink(missing_ok=True)


def _unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as packed:
        check_size("it", sum(member.file_size for member in packed.infolist()))
        # Past its size limit, Dataverse sends a sound zip of some files, and names the others here.
        if "MANIFEST.TXT" in packed.namelist() and b" skipped " in packed.read("MANIFEST.TXT"):
            raise ContinuumError("the server left files out. Download them by hand, and set `path`.")
        packed.extractall(folder)  # which strips from each name whatever would lead outside
