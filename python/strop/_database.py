"""The tuning database's upkeep."""

import dataclasses
import os
from pathlib import Path

from . import _core
from ._scope import current

_Mode = _core.DatabaseFile.Mode


@dataclasses.dataclass(frozen=True)
class Record:
    """One candidate's measurement. `us` is None if it failed, and `reason` then says how."""

    kernel: str
    us: float | None
    workspace_bytes: int
    finalist: bool
    reason: str


@dataclasses.dataclass(frozen=True)
class History:
    """All that is stored of one problem on one model of device: finalists first, then the fastest, failures last."""

    problem: str
    device: str
    records: list[Record]


class Database:
    """A tuning database; by default the one that calls now use."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(current.get().options.context.database_path if path is None else path).absolute()

    def __repr__(self) -> str:
        return f"Database({str(self.path)!r})"

    def histories(self, *, problem: str = "", device: str = "") -> list[History]:
        """Those whose problem and device contain these texts. A database that has not been made yet has none."""
        if not self.path.exists():
            return []
        stored = _core.DatabaseFile(self.path, _Mode.read).histories(problem, device)
        return [History(each.problem, each.device, [_record(record) for record in each.records]) for each in stored]

    def merge(self, *others: "str | os.PathLike[str] | Database") -> int:
        """Adds the records of other databases, all or none, and returns how many were taken."""
        paths = [other.path if isinstance(other, Database) else Path(other) for other in others]
        histories = [history for path in paths for history in _core.DatabaseFile(path, _Mode.read).histories("", "")]
        return _core.DatabaseFile(self.path, _Mode.create).add(histories)

    def prune(self, *, superseded: bool = True, losers: bool = False, older_than_days: float | None = None) -> int:
        """Removes the records that any argument names, and returns how many."""
        return _core.DatabaseFile(self.path, _Mode.write).prune(superseded, losers, older_than_days)

    def check(self) -> list[str]:
        """What is wrong with the file; empty if it is sound."""
        return _core.DatabaseFile(self.path, _Mode.read).check()


def _record(stored: _core.Record) -> Record:
    measured = stored.measurement
    us = measured.us if measured.ok else None
    return Record(measured.kernel, us, measured.workspace_bytes, stored.finalist, measured.reason)
