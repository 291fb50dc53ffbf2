"""The one rule for a path that the user names as a command's output.

An output takes the place only of nothing, or of an earlier output of its own kind. It never takes
a name that the working folder uses for something else.
"""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bitgist._errors import BitgistError
from bitgist._files.atomic import write_atomically, writing
from bitgist._files.stored import read_header
from bitgist._files.workspace import OWN_FILES, OWN_FOLDERS


@dataclass(frozen=True)
class Output:
    """Make it before the work starts, so that a refusal comes early; `write` checks again."""

    path: Path
    folder: Path  # the working folder
    kind: str  # as messages call it
    is_earlier: Callable[[Path], bool]  # whether an existing file is such an output

    def __post_init__(self) -> None:
        with writing(self.path):
            if problem := self._problem():
                raise BitgistError(f"{self.path} {problem}; choose another name")

    def write(self, data: bytes) -> None:
        self.__post_init__()
        write_atomically(self.path, data)

    def _problem(self) -> str | None:
        path, folder = self.path.resolve(), self.folder.resolve()
        if path.is_dir():
            return "is a folder"
        taken = path.exists() and (not path.is_file() or path.stat().st_size > 0)
        if taken and not (path.is_file() and self.is_earlier(path)):
            return f"exists and is not a {self.kind} that this one can replace"
        if path.is_relative_to(folder) and path != folder:
            top = path.relative_to(folder).parts[0].lower()
            if OWN_FILES.get(top, self.kind) != self.kind or (
                top in OWN_FOLDERS and (taken or OWN_FOLDERS[top] != self.kind)
            ):
                return "is a name that the working folder keeps for its own files"
        return None


def of_kind(kind: str) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        try:
            return read_header(path)[0] == kind
        except BitgistError:
            return False

    return matches


def equal_to(data: bytes) -> Callable[[Path], bool]:
    return lambda path: path.stat().st_size == len(data) and path.read_bytes() == data


def starting_with(signature: bytes) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(signature)) == signature

    return matches


def holding_arrays(*names: str) -> Callable[[Path], bool]:
    """Recognises a NumPy .npz file of exactly these arrays."""

    def matches(path: Path) -> bool:
        try:
            with zipfile.ZipFile(path) as archive:
                return set(archive.namelist()) == {f"{name}.npy" for name in names}
        except zipfile.BadZipFile:
            return False

    return matches
