"""A real Dask scheduler and two worker processes on loopback, one of them killed at its work."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

import raincheck
from raincheck import RaincheckError
from raincheck.tasks import workers
from tests.raincheck import toys

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")


#: The victim dies holding a task of this function: _stage, _store, _sweep or explain.
KILLED_IN = "_store"


class Killer(distributed.SchedulerPlugin):
    def __init__(self, scheduler, victim):
        self.scheduler, self.victim = scheduler, victim

    def transition(self, key, start, finish, *args, **kwargs):
        wanted = finish == "processing" and key.startswith(KILLED_IN)
        if wanted and self.scheduler.tasks[key].processing_on.name == "victim":
            self.victim.kill()


@pytest.fixture
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with ExitStack() as stack:
        local = stack.enter_context(distributed.LocalCluster(n_workers=0, **options))
        address, processes = local.scheduler_address, []
        for name in ("victim", "survivor"):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--name", name]
            command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
            command += ["--no-dashboard", "--no-nanny", "--nthreads", "1"]
            processes.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(processes[-1].kill)
        local.wait_for_workers(2, timeout=300)
        yield local, processes[0]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_cluster_that_loses_a_worker_gives_the_local_results(cluster, tmp_path):
    local, victim = cluster
    local.scheduler.add_plugin(Killer(local.scheduler, victim))
    weather = toys.write_weather(tmp_path / "weather.nc")
    model = toys.linear_model([4, -1, 2], path=tmp_path / "model.keras")
    for place, scheduler in [("here", None), ("there", local.scheduler_address)]:
        dataset = tmp_path / place / "set"
        raincheck.build(weather, dataset, toys.SETTINGS, scheduler=scheduler)
        raincheck.sensitivity(dataset, [model], split="holdout", points=3, scheduler=scheduler)
        raincheck.attribute_samples(dataset, model, scheduler=scheduler)
    assert victim.wait(60) < 0
    here = contents(tmp_path / "here")
    assert {"attribution.json", "sensitivity.json", "15.0.0.0"} <= {path.name for path in here}
    assert contents(tmp_path / "there") == here

    unseen = [tmp_path / "not-mounted"]
    with pytest.raises(RaincheckError, match="cannot see"), workers(scheduler, shared=unseen):
        pass
