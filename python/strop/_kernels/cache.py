"""Kernel Tuner's cache files, from which a search goes on, or is simulated."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import _core
from .._search import Config


def _key(config: Config) -> str:
    return ",".join(map(str, config.values()))


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each))


def _parsed(text: str) -> Any:
    """A search that was cut off leaves the last braces out, and maybe part of a line."""
    for whole in (text, text.rstrip(", \n") + "}}", text.rpartition("\n")[0].rstrip(", \n") + "}}"):
        try:
            return json.loads(whole)
        except (ValueError, RecursionError):
            continue
    return None


class Cache:
    """`head` is what a new file says of its search. In a simulation it has no `device_name`."""

    def __init__(self, path: str | os.PathLike[str], head: Mapping[str, Any], database: Path) -> None:
        self.path = Path(path if str(path).endswith(".json") else f"{path}.json")
        self.head, self._database = json.loads(_json(head)), database
        self._entries: dict[str, Config] = {}
        self._is_saved, self._next_save = True, 0.0
        if "device_name" in head and not self.path.exists():
            self._is_saved = False
            self.save()  # A folder that cannot be written to is found before the search.
            return
        document = _parsed(_core.read_text_file(self.path))
        entries = document.pop("cache", None) if isinstance(document, dict) else None
        if not isinstance(entries, dict) or not all(isinstance(each, dict) for each in entries.values()):
            raise ValueError(f"{self.path} is no cache of a search")
        for name in (
            self.head.keys() & document.keys() & {"device_name", "kernel_name", "problem_size", "tune_params_keys"}
        ):
            ours, theirs = (each if isinstance(each, list) else [each] for each in (self.head[name], document[name]))
            if ours != theirs and "callable" not in (*ours, *theirs):
                raise ValueError(
                    f"{self.path} has the {name} {document[name]!r}, but this search has {self.head[name]!r}"
                )
        self.head, self._entries = document | self.head, entries

    def get(self, config: Config) -> Config | None:
        entry = self._entries.get(_key(config))
        return None if entry is None else entry | config

    def put(self, config: Config, result: Config) -> None:
        self._entries[_key(config)], self._is_saved = dict(result), False
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        if self._is_saved:
            return
        start = time.monotonic()
        lines = ",\n".join(f"{_json(key)}: {_json(entry)}" for key, entry in self._entries.items())
        _core.write_file(self.path, f'{_json(self.head)[:-1]},\n"cache": {{\n{lines}}}\n}}\n'.encode(), self._database)
        self._is_saved = True
        self._next_save = start + max(1, 20 * (time.monotonic() - start))
