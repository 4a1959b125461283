"""Tunes a workload on a Ray cluster, with one worker on each device, and gathers one database."""

import collections
import contextlib
import dataclasses
import functools
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import _core
from ._command import PROGRAM
from ._database import Database

__all__ = ["Result", "tune"]

_BAD_INPUT = 2

Job: TypeAlias = Callable[[], object]
Ends: TypeAlias = Generator[tuple[int, Any], None, None]  # Each job's index and its Ray task, as that ends.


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
    device: Literal["cuda", "hip", "cpu"] = "cuda",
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
    if device not in ("cuda", "hip", "cpu"):
        raise ValueError(f"tune: device is {device!r}, but must be 'cuda', 'hip' or 'cpu'")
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
        if not _node_sizes("GPU" if device != "cpu" else "CPU"):
            raise ValueError(f"tune: device is {device!r}, but the cluster has no such device")
        searches = [functools.partial(_tune_problem, problem, arguments) for problem in problems]
        spread = _on_gpus if device != "cpu" else _on_whole_nodes
        with contextlib.closing(spread(searches, retries)) as ends:
            target = Database(database)
            results = {index: _collect(problems[index]["name"], task, target) for index, task in ends}
        return [results[index] for index in range(len(problems))]
    finally:
        if address is not None:
            ray.shutdown()


def _node_sizes(resource: str) -> dict[str, float]:
    """By id, how much of a resource each node has that has any."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(resource)]
    return {node["NodeID"]: node["Resources"][resource] for node in nodes}


@ray.remote
def _run(job: Callable[[], object]) -> object:
    return job()


def _on_gpus(jobs: Sequence[Job], retries: int) -> Ends:
    on_a_gpu = _run.options(num_gpus=1, num_cpus=0, max_retries=retries)
    running = {on_a_gpu.remote(job): index for index, job in enumerate(jobs)}
    try:
        while running:
            (task,), _ = ray.wait(list(running))
            yield running.pop(task), task
    finally:
        for task in running:
            ray.cancel(task)


def _on_whole_nodes(jobs: Sequence[Job], retries: int) -> Ends:
    """Nodes differ in size, so no one request to Ray means a whole node, and each job is sent to a certain one.

    A node first gets an empty job. One that other work keeps busy never ends that, and so holds up no real job.
    """
    waiting, losses = collections.deque(range(len(jobs))), [0] * len(jobs)
    running: dict[Any, tuple[str, int | None]] = {}  # Each task's node, and its job unless that is the empty one.
    answered: set[str] = set()
    try:
        while waiting or any(index is not None for _, index in running.values()):
            busy = {node for node, _ in running.values()}
            for node, cpus in _node_sizes("CPU").items():
                if waiting and node not in busy:
                    index = waiting.popleft() if node in answered else None
                    place = NodeAffinitySchedulingStrategy(node, soft=False)
                    on_the_node = _run.options(num_cpus=cpus, scheduling_strategy=place, max_retries=0)
                    running[on_the_node.remote(_nothing if index is None else jobs[index])] = node, index
            if not running:  # Every node is lost, so ask the cluster for another.
                ray.get(_run.remote(_nothing))
            for task in ray.wait(list(running), timeout=1)[0]:  # Nodes can join at any time.
                node, index = running.pop(task)
                answered.add(node)
                if index is not None and _loss_of(task) and losses[index] != retries:
                    losses[index] += 1
                    waiting.append(index)
                elif index is not None:
                    yield index, task
    finally:
        for task in running:
            ray.cancel(task)


def _nothing() -> None:
    pass


def _loss_of(task: Any) -> Exception | None:
    """How an ended task lost its worker, if it did. What the job itself raised is raised here."""
    try:
        ray.get(task)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        return error
    return None


def _collect(name: str, task: Any, database: Database) -> Result:
    if loss := _loss_of(task):
        return Result(name, error=f"its worker was lost: {loss}")
    result, measurements = ray.get(task)
    if measurements:
        with tempfile.NamedTemporaryFile(suffix=".db") as part:
            _core.write_file(part.name, measurements, "")
            database.merge(part.name)
    return result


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
