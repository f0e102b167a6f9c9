"""MLflow on a local store, and Weights & Biases offline.

Both report home, so each program runs where there is loopback alone.
"""

import importlib.util

import pytest

from helpers import isolated

pytestmark = pytest.mark.slow
START = """
import contextlib, csv, io, json, pathlib, warnings
import agents
from agents.experiments.cli import main

def train(flags):
    line = "train a2c CartPole-v1 --no-preset --net-arch 4 --n-steps 10 --log-every 10"
    line += " --max-episode-steps 4 --eval-episodes 1 --no-cache --quiet"
    with contextlib.redirect_stderr(printed := io.StringIO()):
        assert not main(f"{line} {flags}".split()), printed.getvalue()
    return printed.getvalue()

def logged(folder, name):
    with open(f"{folder}/metrics.csv") as file:
        return [(int(x["step"]), float(x[name])) for x in csv.DictReader(file)]
"""
MLFLOW = """
assert "failed" not in train("--steps 20 --seeds 2 --mlflow store --video-every 20 --out run")
assert "failed" not in train("--steps 40 --seeds 2 --out run --resume")
import mlflow
mlflow.set_tracking_uri("sqlite:///store/mlflow.db")  # 3.0 lists artifacts by this one alone
client = mlflow.MlflowClient()
found = client.search_runs([client.get_experiment_by_name("symgraph").experiment_id])
assert sorted(x.data.params["seed"] for x in found) == ["0", "1"]
for run in found:
    own, history = run.data.params, client.get_metric_history(run.info.run_id, "value_loss")
    assert (own["algorithm"], own["net_arch"], own["total_steps"]) == ("A2C", "[4]", "20")
    assert run.data.tags["changed.total_steps"] == "40" and run.info.status == "FINISHED"
    losses = logged(f"run/seed-{own['seed']}", "value_loss")
    assert sorted((x.step, x.value) for x in history) == losses
    assert len(history) == 4 and run.data.metrics["final/eval_mean"] == 4
    films = sorted(x.path for x in client.list_artifacts(run.info.run_id, "videos"))
    assert films == ["videos/step-20.gif", "videos/step-40.gif"]
assert len(list(pathlib.Path("store/artifacts").rglob("*.gif"))) == 4

printed = train("--steps 20 --mlflow http://127.0.0.1:9 --out down")
assert printed.count("MLflow failed") == 1 and len(logged("down", "step")) == 2, printed
"""
WANDB = """
assert "failed" not in train("--steps 20 --wandb paper --video-every 20 --out run")
assert "failed" not in train("--steps 40 --out run --resume")
from wandb.proto import wandb_internal_pb2 as pb

def records(path):
    "A file is a header of 7 bytes, and then pieces that have such a header each, in 32 KiB blocks."
    data, at, whole = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % 2**15 if -at % 2**15 < 7 else 0
        if kind in (1, 4):
            yield pb.Record.FromString(whole)
            whole = b""

def items(given):
    return {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in given}

files = sorted(pathlib.Path("run/wandb").glob("offline-*/*.wandb"))
found = [x for path in files for x in records(path)]
runs = [x.run for x in found if x.HasField("run")]
assert {(x.run_id, x.project) for x in runs} == {(runs[0].run_id, "paper")} and len(runs) > 1
assert items(runs[0].config.update)["net_arch"] == [4]
rows = [items(x.history.item) for x in found if x.HasField("history")]
assert [(x["_step"], x["value_loss"]) for x in rows] == logged("run", "value_loss"), rows
assert [x["_step"] for x in rows if "video.path" in x] == [20, 40]
assert len(list(pathlib.Path("run/wandb").rglob("*.gif"))) == 2
assert any(items(x.summary.update).get("final/eval_mean") == 4 for x in found)

agent = agents.A2C("CartPole-v1", net_arch=[4])
with warnings.catch_warnings(record=True) as caught:
    agent.fit(20, log_every=5, progress=False, writers=[agents.WandB("no/such:name")])
assert sum("WandB failed" in str(x.message) for x in caught) == 1 and agent.steps == 20
"""


@pytest.mark.parametrize(
    ("package", "program"), [("mlflow", MLFLOW), ("wandb", WANDB)], ids=["mlflow", "wandb"]
)
def test_a_resumed_run_goes_on_there_and_a_failure_only_warns(package, program, tmp_path):
    if not importlib.util.find_spec(package):
        pytest.skip(f"no {package} extra")
    homes = dict.fromkeys(["WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"], str(tmp_path))
    isolated(START + program, tmp_path, homes | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"})
