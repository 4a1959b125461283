"""Shards, and a Ray instance of the test's own that reaches nothing beyond loopback."""

import concurrent.futures
import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import strop
from strop._command import PROGRAM

# Ray reads these when it is imported. With its clusters off it takes 127.0.0.1, and looks for no other address.
os.environ.pop("RAY_ADDRESS", None)
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

NAMES = [f"m{m}" for m in range(60, 65)]
SMALL_NODE = {"num_gpus": 0, "object_store_memory": 80 << 20}


@pytest.fixture
def workload(tmp_path):
    path = tmp_path / "workload.csv"
    path.write_text("name,op,m,n,k,dtype\n" + "".join(f"{name},gemm,{name[1:]},48,32,f32\n" for name in NAMES))
    return path


def tune_shard(workload, shard, database, *more):
    command = [PROGRAM, "tune", workload, "--shard", shard, "--db", database, "--device=cpu", "--budget=1", "--json"]
    return subprocess.run([*command, "--engines=native", *more], capture_output=True, text=True, check=False)


def test_shards_divide_a_workload(workload, database, tmp_path):
    parts = [tmp_path / f"{index}.db" for index in range(2)]
    shards = [json.loads(tune_shard(workload, f"{index}/2", part).stdout) for index, part in enumerate(parts)]
    assert [[row["name"] for row in shard["rows"]] for shard in shards] == [NAMES[0::2], NAMES[1::2]]
    database.merge(*parts)
    assert len(database.histories()) == len(NAMES)


def test_a_bucket_stays_in_one_shard(workload, tmp_path):
    workload.write_text("name,op,m,n,k\na,gemm,5,8,8\nb,gemm,9,8,8\nc,gemm,6,8,8\nd,gemm,12,8,8\n")
    rows = json.loads(tune_shard(workload, "1/2", tmp_path / "part.db", "--bucket=m").stdout)["rows"]
    assert [(row["name"], row.get("bucket")) for row in rows] == [("b", "d"), ("d", None)]


def test_a_shard_with_no_problems_leaves_a_database_to_merge(workload, database, tmp_path):
    assert tune_shard(workload, "7/8", tmp_path / "empty.db").returncode == 0
    assert database.merge(tmp_path / "empty.db") == 0


@pytest.mark.parametrize("shard", ["2/2", "-1/2", "0/0", "1", "1/2x"])
def test_a_bad_shard(workload, shard, tmp_path):
    finished = tune_shard(workload, shard, tmp_path / "unused.db")
    assert finished.returncode == 2
    assert "--shard" in finished.stderr


@contextlib.contextmanager
def on_loopback_alone():
    with pytest.MonkeyPatch.context() as patch:
        # The dashboard's process starts even when it is not included, and asks the clouds' metadata servers who it is.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *args, **kwargs: None)
        patch.setattr("ray._private.accelerators.get_all_accelerator_resource_names", set)
        yield


@pytest.fixture(scope="module")
def ray():
    ray = pytest.importorskip("ray")
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
    with on_loopback_alone():
        ray.init("local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1", **SMALL_NODE)
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    yield ray
    ray.shutdown()


def children(process):
    try:
        lists = [path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children")]
    except OSError:
        return []
    return [int(child) for text in lists for child in text.split()]


def searches(process):
    """Each search among the descendants of a process, after the worker that runs it."""
    for child in children(process):
        try:
            words = Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        yield from [(process, child)] if words[1:3] == [b"tune", b"-"] else searches(child)


def kill_the_worker_of_the_second_search(run):
    seen = set()
    while not run.done():
        for worker, search in searches(os.getpid()):
            seen.add(search)
            if len(seen) == 2:
                os.kill(worker, signal.SIGKILL)
                return True
        time.sleep(0.002)
    return False


@pytest.mark.parametrize(("retries", "lost"), [(1, 0), (0, 1)])
def test_a_worker_is_killed_midway(ray, workload, database, retries, lost):
    settings = {"device": "cpu", "database": database.path, "engines": "native", "budget": 2, "retries": retries}
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        run = pool.submit(strop.distributed.tune, workload, **settings)
        killed = kill_the_worker_of_the_second_search(run)
    results = run.result()
    assert killed
    assert [result.name for result in results] == NAMES
    assert sum("its worker was lost" in (result.error or "") for result in results) == lost
    winners = [history.records[0].kernel for history in database.histories()]
    assert sorted(winners) == sorted(result.kernel for result in results if result.kernel)
    assert len(winners) == len(NAMES) - lost


def test_bad_requests(ray, workload, database):
    with pytest.raises(ValueError, match="the cluster has no such device"):
        strop.distributed.tune(workload)
    with pytest.raises(ValueError, match="absent"):
        strop.distributed.tune(workload.with_name("absent.csv"), device="cpu")
    with pytest.raises(ValueError, match="--budget"):
        strop.distributed.tune(workload, device="cpu", budget=0)


@pytest.fixture(scope="module")
def sizes(ray):
    """Adds a node of four CPUs to the head, which has one. Gives each node's CPUs by its id."""
    address = ray.get_runtime_context().gcs_address
    ports = {"node_manager_port": 0, "min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": None}
    settings = {"gcs_address": address, "node_ip_address": "127.0.0.1", "include_log_monitor": False}
    with on_loopback_alone():
        parameters = ray._private.parameter.RayParams(num_cpus=4, **settings, **ports, **SMALL_NODE)
        worker = ray._private.node.Node(parameters, head=False)
    ray._private.services.wait_for_node(address, worker.plasma_store_socket_name)
    yield {node["NodeID"]: node["Resources"]["CPU"] for node in ray.nodes()}
    worker.kill_all_processes(check_alive=False)


def places_of_searches(workload, database, monkeypatch, node_count):
    """The node of each search, and the CPUs that it has there. None ends until so many nodes have had one."""
    seen, result = workload.with_name("nodes"), strop.distributed.Result
    seen.mkdir()

    def search(problem, arguments):
        import ray

        context, deadline = ray.get_runtime_context(), time.monotonic() + 60
        (seen / context.get_node_id()).touch()
        while len(list(seen.iterdir())) < node_count and time.monotonic() < deadline:
            time.sleep(0.01)
        return result(problem["name"], context.get_node_id(), context.get_assigned_resources()["CPU"]), b""

    monkeypatch.setattr("strop.distributed._tune_problem", search)
    results = strop.distributed.tune(workload, device="cpu", database=database.path)
    assert [each.name for each in results] == NAMES
    return {(each.kernel, each.us) for each in results}


def test_a_search_has_all_of_its_node_whatever_its_size(sizes, workload, database, monkeypatch):
    assert sorted(sizes.values()) == [1, 4]
    assert places_of_searches(workload, database, monkeypatch, 2) == set(sizes.items())


def test_a_node_with_other_work_is_passed_over(ray, sizes, workload, database, monkeypatch):
    other_work = ray.util.placement_group([{"CPU": 2}])  # It fits only the larger node.
    assert other_work.wait(60)
    assert [cpus for _, cpus in places_of_searches(workload, database, monkeypatch, 1)] == [1]
    ray.util.remove_placement_group(other_work)
