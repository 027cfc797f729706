"""The user's folders, content hashes, and writes that are whole or absent."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs

NAME = "continuum-sim"
_PACKAGES = [Path(__file__).parent.with_name(name) for name in ("sim", "predictors", "schedulers")]
_CACHING = ContextVar("caching", default=True)
_FAILED_WRITES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


def cache_folder() -> Path:
    return Path(os.environ.get("CONTINUUM_CACHE") or platformdirs.user_cache_dir(NAME))


@contextmanager
def cache_left_as_it_is() -> Iterator[None]:
    """Within this, what is cached is read, but nothing is added."""
    token = _CACHING.set(False)
    try:
        yield
    finally:
        _CACHING.reset(token)


def to_cache(write: Callable[..., None], *arguments: object) -> None:
    """A cache only saves time, so a write to it may be left out, or fail."""
    if _CACHING.get():
        with suppress(OSError):
            write(*arguments)


def download_folder() -> Path:
    return Path(platformdirs.user_data_dir(NAME))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def is_built_in(file: str | Path) -> bool:
    """Whether a source file is the simulator's, or that of a plugin which comes with it."""
    return any(map(Path(file).is_relative_to, _PACKAGES))


@cache
def code_version() -> str:
    """The release and a hash of the source that computes, so that an edited checkout reuses nothing stale."""
    files = [file for folder in _PACKAGES for file in sorted(folder.rglob("*.py"))]
    files = [file for file in files if not {"cli", "report"} & {*file.parts[len(_PACKAGES[0].parts) :]}]
    return f"{version(NAME)}+{digest(*map(file_digest, files))[:8]}"


@contextmanager
def writing_to(path: Path | None = None) -> Iterator[None]:
    """The system does not say where a write failed. Without a `path` it is the temp folder, which libraries use."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in _FAILED_WRITES:
            error.filename = str(path or tempfile.gettempdir())
            if path is None:
                error.strerror = f"{error.strerror} (set TMPDIR to use another temp folder)"
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Write a file or folder under a hidden name, and rename it to `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        with writing_to(path):
            yield draft
            for file in [draft] if draft.is_file() else filter(Path.is_file, draft.rglob("*")):
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
