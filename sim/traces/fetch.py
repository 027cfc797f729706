"""Downloading the public traces. A file gets its name only once it is whole and checked."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from sim.errors import ContinuumError, suggest
from sim.storage import atomic, download_folder, file_digest
from sim.traces.readers import alibaba_2023, raspberry_pi, swf
from sim.traces.unpacking import check_size

Check = str | Callable[[Path], object]


class Download(NamedTuple):
    address: str
    files: dict[str, Check]
    """Each with its published SHA-256 or, where there is none, a reader that must accept it."""
    terms: str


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
    "alibaba-2023": Download(
        "https://raw.githubusercontent.com/alibaba/clusterdata/master/cluster-trace-gpu-v2023/csv/{name}",
        {alibaba_2023.PODS: alibaba_2023.read_trace, alibaba_2023.NODES: alibaba_2023.read_machines},
        "Weng et al., ATC 2023; for research and study.",
    ),
    "raspberry-pi": Download(
        "https://borealisdata.ca/api/access/dataset/:persistentId?persistentId=doi:10.5683/SP3/GOZAJE",
        {"raspberry-pi.zip": lambda folder: raspberry_pi.find_files(folder, "*")},
        "Kain et al., doi:10.5683/SP3/GOZAJE; CC BY-NC-SA 3.0.",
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
    """Download a trace into `<to>/<source>`, and return that folder. Sound files are not fetched again.

    `mirror` is an address under which the files lie by name.
    """
    if source not in DOWNLOADS:
        raise ContinuumError(f"There is no trace '{source}' to fetch. {suggest(source, DOWNLOADS)}")
    folder, download = Path(to or download_folder()).expanduser() / source, DOWNLOADS[source]
    # Files gather beside the folder until all are there, or some tables would pass for the whole trace.
    staging, staged = folder.with_name(f".{source}.partial"), []
    for name, check in download.files.items():
        kept = name.removesuffix(".zip")  # a zip becomes a folder
        if not _is_sound(folder / kept, check):
            if not _is_sound(staging / kept, check):
                address = f"{mirror.rstrip('/')}/{name}" if mirror else download.address.format(name=name)
                _download(address, staging / name, check, progress)
            staged.append(staging / kept)
    folder.mkdir(parents=True, exist_ok=True)
    for path in staged:
        shutil.rmtree(folder / path.name, ignore_errors=True)
        shutil.move(path, folder / path.name)
    shutil.rmtree(staging, ignore_errors=True)
    return folder


def _check(path: Path, check: Check) -> None:
    if not isinstance(check, str):
        check(path)
    elif file_digest(path) != check:
        raise ContinuumError("it does not match its published checksum.")


def _is_sound(path: Path, check: Check) -> bool:
    try:
        _check(path, check)
    except (ContinuumError, OSError):
        return False
    return True


def _download(address: str, path: Path, check: Check, progress: bool) -> None:
    import pooch

    get = pooch.HTTPDownloader(progressbar=progress, timeout=60)
    try:
        with atomic(path.with_name(path.name.removesuffix(".zip"))) as draft:
            if path.suffix == ".zip":
                with tempfile.TemporaryFile(dir=path.parent) as archive:
                    get(address, archive, None)
                    _unpack(archive, draft)
            else:
                get(address, draft, None)
            _check(draft, check)
    except (ContinuumError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ContinuumError(f"{address} was not kept: {error}") from error
    except (OSError, ValueError) as error:
        raise ContinuumError(f"{address} could not be downloaded: {error}") from error


def _unpack(archive: IO[bytes], folder: Path) -> None:
    with zipfile.ZipFile(archive) as packed:
        check_size("it", sum(member.file_size for member in packed.infolist()))
        # Past its size limit, Dataverse sends a sound zip of some files, and names the others here.
        if "MANIFEST.TXT" in packed.namelist() and b" skipped " in packed.read("MANIFEST.TXT"):
            raise ContinuumError("the server left files out. Download them by hand, and set `path`.")
        packed.extractall(folder)  # which strips from each name whatever would lead outside
