"""Tunes a workload on a Ray cluster, with one worker on each device, and gathers one database."""

import dataclasses
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Literal

import ray

from ._command import PROGRAM
from ._database import Database

__all__ = ["Result", "tune"]

_BAD_INPUT = 2


@dataclasses.dataclass(frozen=True)
class Result:
    """How one problem ended: with a kernel and its time, or with an error."""

    name: str
    kernel: str | None = None
    us: float | None = None
    error: str | None = None


def tune(
    workload: str | os.PathLike[str],
    *,
    address: str | None = None,
    device: Literal["cuda", "cpu"] = "cuda",
    database: str | os.PathLike[str] | None = None,
    engines: Literal["all", "native", "vendor"] = "all",
    budget: int | None = None,
    budget_seconds: float | None = None,
    retries: int = 3,
) -> list[Result]:
    """Tunes each problem of a workload file once, and returns the results in its order.

    Each problem's measurements join the database as they arrive. A problem that fails does not stop the others.

    Args:
        address: The cluster, as `ray.init` takes it. Leave it out to use a connection that is open.
        device: A search has one GPU to itself, or all the CPUs of one node.
        database: By default the one that calls now use.
        budget: The most configs to try in each family.
        budget_seconds: For each problem.
        retries: How often a problem is given out again after its worker is lost.
    """
    if device not in ("cuda", "cpu"):
        raise ValueError(f"tune: device is {device!r}, but must be 'cuda' or 'cpu'")
    if ray.is_initialized() == (address is not None):
        raise ValueError("tune: give an address or connect to Ray first, but not both")
    listed = _strop(["list", str(Path(workload).absolute())])
    if listed.returncode != 0:
        raise ValueError(listed.stderr.strip())
    problems = json.loads(listed.stdout)["problems"]
    flags = {
        "device": device,
        "engines": None if engines == "all" else engines,
        "budget": budget,
        "budget-seconds": budget_seconds,
    }
    arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]

    if address is not None:
        ray.init(address)
    try:
        task = ray.remote(max_retries=retries, **_resources(device))(_tune_problem)
        return _gather({task.remote(problem, arguments): problem["name"] for problem in problems}, Database(database))
    finally:
        if address is not None:
            ray.shutdown()


def _resources(device: str) -> dict[str, float]:
    """What a task asks for, so that no other shares its device."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    counts = [node[kind] for node in nodes if node.get(kind := "GPU" if device == "cuda" else "CPU")]
    if not counts:
        raise ValueError(f"tune: device is {device!r}, but the cluster has no such device")
    return {"num_gpus": 1, "num_cpus": 0} if device == "cuda" else {"num_cpus": min(counts)}


def _gather(names: dict[Any, str], database: Database) -> list[Result]:
    results, pending = {}, list(names)
    try:
        while pending:
            (done,), pending = ray.wait(pending)
            try:
                results[done], measurements = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                results[done], measurements = Result(names[done], error=f"its worker was lost: {error}"), b""
            if measurements:
                with tempfile.NamedTemporaryFile(suffix=".db") as part:
                    Path(part.name).write_bytes(measurements)
                    database.merge(part.name)
    finally:
        for task in pending:
            ray.cancel(task)
    return [results[task] for task in names]


def _tune_problem(problem: dict[str, Any], arguments: list[str]) -> tuple[Result, bytes]:
    """Runs on a worker, and gives a database of this problem alone. Nodes need share no files."""
    with tempfile.TemporaryDirectory(prefix="strop-") as directory:
        database = Path(directory, "tuning.db")
        workload = json.dumps({"format": "strop-workload", "version": 1, "problems": [problem]})
        finished = _strop(["tune", "-", f"--db={database}", *arguments], workload)
        if finished.returncode == _BAD_INPUT:
            raise ValueError(finished.stderr.strip())
        failure: dict[str, Any] = {"error": finished.stderr.strip() or f"strop ended with status {finished.returncode}"}
        (row,) = json.loads(finished.stdout)["rows"] if finished.stdout else [failure]
        result = Result(problem["name"], row.get("kernel"), row.get("us"), row.get("error"))
        return result, database.read_bytes() if database.exists() else b""


def _strop(arguments: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([PROGRAM, *arguments, "--json"], input=text, capture_output=True, text=True, check=False)
