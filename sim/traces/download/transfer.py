"""One file over HTTP, on a line that may break. urllib3 repeats a failed request, but cannot continue an answer."""

import re
import time
from pathlib import Path

import requests
import urllib3
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskProgressColumn

from sim.errors import ContinuumError

TRIES = 5
PAUSE_S = 1.0
"""It doubles from try to try."""
TIMEOUT_S = 60
_BUSY = (408, 429, 500, 502, 503, 504)


def transfer(address: str, part: Path, progress: bool) -> None:
    """Complete the file `part`, which may hold the beginning from an earlier try."""
    # Retry-After may ask for hours, through which the command would seem to hang.
    retry = urllib3.Retry(
        TRIES - 1, other=0, backoff_factor=PAUSE_S, status_forcelist=_BUSY, raise_on_status=False,
        respect_retry_after_header=False,
    )  # fmt: skip
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            _until_whole(session, address, part, progress)
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            advice = " Run the command again to go on from there." if _resume(part) else ""
            raise ContinuumError(f"{address} could not be downloaded: {_cause(error)}.{advice}") from error
    _version_file(part).unlink(missing_ok=True)


def _until_whole(session: requests.Session, address: str, part: Path, progress: bool) -> None:
    """Only the tries that get no further count, so a long download may break any number of times."""
    furthest, in_vain = _size(part), 0
    while True:
        with _ask(session, address, part) as response:
            try:
                return _receive(response, part, progress)
            except urllib3.exceptions.HTTPError:
                in_vain = 0 if _size(part) > furthest and _resume(part) else in_vain + 1
                furthest = max(furthest, _size(part))
                if in_vain == TRIES:
                    raise
        time.sleep(PAUSE_S * (2**in_vain - 1))


def _ask(session: requests.Session, address: str, part: Path) -> requests.Response:
    """For the rest of the file if the server can send that, and otherwise for all of it."""
    resume = _resume(part)
    headers = {"Accept-Encoding": "identity"} | resume  # or a range would count compressed bytes
    response = session.get(address, headers=headers, stream=True, timeout=TIMEOUT_S)
    if resume and response.status_code in (206, 416) and not _continues(response, part):
        response.close()
        part.unlink()
        return _ask(session, address, part)
    response.raise_for_status()
    return response


def _resume(part: Path) -> dict[str, str]:
    """If the file has changed since, If-Range has the server send it whole. Without a version, joining is unsafe."""
    version = _version_file(part).read_text() if _version_file(part).is_file() else ""
    return {"Range": f"bytes={_size(part)}-", "If-Range": version} if version and _size(part) else {}


def _continues(response: requests.Response, part: Path) -> bool:
    """Not every server heeds If-Range."""
    return _version(response) in ("", _version_file(part).read_text()) and bool(
        _whole_size(response, _size(part))
    )


def _whole_size(response: requests.Response, held: int) -> int | None:
    """The size of the file, from a partial answer that begins at the byte `held`."""
    found = re.fullmatch(rf"bytes {held}-\d+/(\d+)", response.headers.get("Content-Range", "").strip())
    return int(found[1]) if found else None


def _receive(response: requests.Response, part: Path, progress: bool) -> None:
    if "Range" not in response.request.headers or response.status_code != 206:
        part.write_bytes(b"")
        _version_file(part).write_text(_version(response))
    held = _size(part)
    size = _whole_size(response, held) if response.status_code == 206 else response.raw.length_remaining
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), DownloadColumn()
    with part.open("ab") as file, Progress(*columns, console=Console(stderr=True, quiet=not progress)) as bar:
        task = bar.add_task(part.stem, completed=held, total=size)
        # Some servers call a .gz file's own compression an encoding. It must stay.
        for chunk in response.raw.stream(decode_content=False):
            bar.advance(task, file.write(chunk))
    # A server may send less than the rest, in an answer that is whole in itself.
    if response.status_code == 206 and _size(part) != size:
        raise urllib3.exceptions.ProtocolError("the server sent only a part of the file")


def _version(response: requests.Response) -> str:
    """If-Range takes a strong ETag, or else a date."""
    tag = response.headers.get("ETag", response.headers.get("Last-Modified", ""))
    return "" if tag.startswith("W/") else tag


def _version_file(part: Path) -> Path:
    return part.with_suffix(".version")


def _size(part: Path) -> int:
    return part.stat().st_size if part.exists() else 0


def _cause(error: BaseException) -> str:
    """The first error of the chain, such as 'Connection refused'. The libraries wrap it in several of their own."""
    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code} {error.response.reason}"
    earlier = error.__cause__ or error.__context__
    return _cause(earlier) if earlier else str(getattr(error, "strerror", None) or error).rstrip(".")
