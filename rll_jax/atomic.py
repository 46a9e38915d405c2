"""Writing files so that a crash or a full disk leaves the old version or the new, never a part."""

import contextlib
import os
import pathlib
import re
from collections.abc import Iterator

from rll_jax.errors import InputError


def local_path(path: str | os.PathLike[str]) -> pathlib.Path:
    """Returns a path, after refusing a URL, which would otherwise become a folder such as "gs:"."""
    # A `Path` keeps only one of the two slashes.
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]", os.fspath(path)):
        raise InputError(f"{path} is a URL. Give a local path, or mount the store as a folder.")
    return pathlib.Path(path)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[pathlib.Path]:
    """Yields a temporary path to write, which replaces `path` if the block succeeds.

    A link stays a link, and what it points to is replaced.
    """
    path = local_path(path)
    path = path.resolve() if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays last, for writers that choose their format by it.
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    temporary.unlink(missing_ok=True)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno is None or error.filename is not None:
            raise
        # A full disk's error names no file.
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial(folder: pathlib.Path) -> None:
    """Removes what killed writers left in a folder that nothing else is writing to."""
    for path in folder.glob(".*.[0-9]*.partial.*"):
        path.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replaces a file with UTF-8 text."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
