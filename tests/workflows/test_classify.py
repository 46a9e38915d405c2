import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import rll_jax
from rll_jax.experiments import apply, classify

QUICK = {"label_column": "kind", "loss": ["reflective"], "epochs": 2, "hidden": (8,)}


def command(binary, *flags):
    return [sys.executable, "-m", f"rll_jax.experiments.{binary}", *map(str, flags)]


def launch(binary, *flags, **options):
    return subprocess.run(command(binary, *flags), capture_output=True, text=True, **options)


def write_table(path, seed=0, signal=4.0):
    labels = np.repeat([0, 1, 2], [150, 30, 12])
    points = signal * np.eye(3)[labels] + np.random.default_rng(seed).normal(size=(192, 3))
    frame = pd.DataFrame(points.round(2), columns=["a", "b", "c"])
    frame.insert(1, "Kind", np.array(["été", "-1", "<b>"])[labels])
    frame.to_csv(path, sep=";", decimal=",", index=False, encoding="cp1252")
    return frame


@pytest.fixture
def table(tmp_path):
    write_table(tmp_path / "my table.csv")
    return str(tmp_path / "my table.csv")


def weights(workdir):
    (path,) = (workdir / "model").glob("*.safetensors")
    return path.read_bytes()


def test_a_table_goes_to_a_report_a_model_and_predictions(table, tmp_path):
    workdir = tmp_path / "run"
    flags = ["--label_column=kind", "--loss=reflective,logit_adjusted,plain", "--epochs=6"]
    done = launch("classify", f"--data={table}", *flags, f"--workdir={workdir}")
    assert done.returncode == 0, done.stderr
    assert str(workdir / "report.html") in done.stdout
    assert "Windows-1252; --encoding names" in done.stderr
    metrics = json.loads((workdir / "metrics.json").read_text())
    assert list(metrics["losses"]) == ["reflective", "logit_adjusted", "plain"]
    assert (
        metrics["balanced_accuracy"] == metrics["losses"]["reflective"]["balanced_accuracy"] > 0.9
    )
    assert "&lt;b&gt;" in (workdir / "report.html").read_text(encoding="utf-8")
    assert list(workdir.glob("training/reflective/events.out.tfevents.*"))

    first = weights(workdir)
    again = launch("classify", f"--flagfile={workdir / 'settings.flags'}", f"--workdir={workdir}")
    assert again.returncode == 0, again.stderr
    assert weights(workdir) == first

    new = write_table(tmp_path / "new.csv", seed=1)
    new[["c", "b", "a"]].to_csv(tmp_path / "new.csv", index=False)
    flags = [f"--model_dir={workdir / 'model'}", "--data=new.csv", "--output=out.csv"]
    assert launch("apply", *flags, cwd=tmp_path).returncode == 0
    assert (pd.read_csv(tmp_path / "out.csv")["prediction"] == new["Kind"]).mean() > 0.95
    with pytest.raises(rll_jax.InputError, match="not the input itself"):
        apply.run(model_dir=workdir / "model", data=table, output=table)


def test_no_flags_compare_losses_on_the_digits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scores = classify.run(epochs=6)["losses"]
    reflective, control, plain = (row["accuracy"] for row in scores.values())
    assert reflective > max(control, plain + 0.05)
    (folder,) = tmp_path.glob("runs/*/training")
    ours, theirs = (rll_jax.load(folder / name / "model").settings_ for name in list(scores)[:2])
    assert (
        ours | {"loss": "cross_entropy", "over": "inputs", "alpha": 0.5} == theirs
    )  # Both unused.
    (report,) = tmp_path.glob("runs/*/report.html")
    assert str(report.relative_to(tmp_path)) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        (
            "--label_column=`nope`",
            "'`nope`'; its columns are 'a', 'Kind', 'b', 'c'. Give --label_column a",
        ),
        ("--epochs=many", "--epochs"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(table, tmp_path, flag, message):
    done = launch("classify", f"--data={table}", flag, f"--workdir={tmp_path / 'run'}")
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_test_data_that_does_not_fit_stops_before_training(table, tmp_path):
    write_table(tmp_path / "test.csv").drop(columns="b").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(rll_jax.InputError, match="lacks 'b'"):
        classify.run(data=table, test_data=tmp_path / "test.csv", workdir=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


def test_the_test_set_does_not_reach_the_model(table, tmp_path):
    scores = []
    for name, strength in [("real", 4.0), ("noise", 0.0)]:
        test = tmp_path / f"{name}.csv"
        write_table(test, seed=1, signal=strength)
        scores.append(classify.run(data=table, test_data=test, workdir=tmp_path / name, **QUICK))
    assert scores[0]["accuracy"] > scores[1]["accuracy"]
    assert weights(tmp_path / "real") == weights(tmp_path / "noise")


def test_a_word_among_numeric_test_labels_is_a_class_that_is_always_missed(table, tmp_path):
    frame = write_table(tmp_path / "test.csv").assign(Kind=np.repeat([1, 2, 10], [150, 30, 12]))
    frame.to_csv(table, index=False)
    frame.replace({"Kind": {10: "other"}}).to_csv(tmp_path / "test.csv", index=False)
    classify.run(data=table, test_data=tmp_path / "test.csv", workdir=tmp_path / "run", **QUICK)
    recall = pd.read_csv(tmp_path / "run" / "class_scores.csv").set_index("class")["recall"]
    assert recall["other"] == 0 and recall["1"] > 0.5
    assert rll_jax.load(tmp_path / "run" / "model").classes_.tolist() == [1, 2, 10]


def test_many_classes_never_need_all_their_probabilities_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("rll_jax.evaluation.classification.MAX_RANKED_CELLS", 1000)
    pd.DataFrame({"x": np.arange(12_000) % 7, "y": np.arange(12_000) % 3000}).to_csv(
        data := tmp_path / "a.csv", index=False
    )
    options = {"loss": ["focal"], "hidden": (), "epochs": 1, "steps_per_epoch": 1}
    tracemalloc.start()
    try:
        found = classify.run(data=data, test_data=data, workdir=tmp_path / "run", **options)
        assert tracemalloc.get_traced_memory()[1] < 12_000 * 3000 * 4
    finally:
        tracemalloc.stop()
    assert found["roc_auc"] is None and found["log_loss"] > 5
