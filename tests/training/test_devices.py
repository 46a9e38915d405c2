"""One run passes from 1 device to 2 processes to 4 devices, and must match one that never moved."""

import pathlib
import pickle
import signal
import socket
import sys
from unittest import mock

import chex
import jax
import numpy as np
import optax
import pytest

import rll_jax
from rll_jax import training
from rll_jax.experiments import check, classify, hosts

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 3
POINTS = np.eye(3)[LABELS] + RNG.normal(size=(60, 3))
COUNTS = RNG.poisson(0.8, (44, 24))  # Some batches end in padding.
CLASSIFIER = {"reflective_samples": 3, "dropout": 0.1, "batch_size": 16, "steps_per_epoch": 3}
TOPICS = {"num_topics": 3, "objective": "rae", "alpha": 0.5, "hidden_sizes": (4,), "batch_size": 16}
DYNAMIC = {"start": "random", "embedding_size": 4, "lstm_sizes": (2,), "inference_steps": 1}


def fit_all(epochs, folder, flags=None):
    """Returns each model's history and last state, whose Adam moments hold its gradients."""
    results, train = {}, training.train

    def recording(*args, description, **options):
        result = train(*args, description=description, **options)
        devices = len(result.state.step.sharding.device_set)
        results[description] = devices, result.history, jax.device_get(result.state)
        return result

    with mock.patch.object(training, "train", recording):
        if flags is None:
            classifier = rll_jax.Classifier(**CLASSIFIER, hidden=(8,), epochs=epochs)
            classifier.workdir = folder and folder / "classifier/training/reflective"
            classifier.fit(POINTS, LABELS)
        else:
            flags |= CLASSIFIER | {"loss": "reflective", "hidden": 8, "epochs": epochs}
            flags |= {"data": "../table.npz", "workdir": folder / "classifier"}
            sys.argv = ["rll-classify", *(f"--{name}={value}" for name, value in flags.items())]
            with pytest.raises(SystemExit) as exited:
                classify.main()
            assert not exited.value.code
        for name, options in {"neural": {}, "dynamic_etm": DYNAMIC}.items():
            model = rll_jax.TopicModel(name, **TOPICS, **options, epochs=epochs)
            model.workdir = folder and folder / name
            model.fit(COUNTS, times=2000 + np.arange(len(COUNTS)) % 2)
            if folder:
                model.save(folder / name / "model")
    return results


def on_four_devices():
    jax.config.update("jax_num_cpu_devices", 4)
    pathlib.Path("../four").write_bytes(pickle.dumps(fit_all(3, pathlib.Path())))


def in_two_processes(port, index):
    flags = {"coordinator": f"127.0.0.1:{port}", "num_processes": 2, "process_id": index}
    results = fit_all(2, pathlib.Path(), flags)

    with pytest.raises(rll_jax.InputError, match="processes differ"):
        rll_jax.Classifier(random_state=index).fit(POINTS, LABELS)
    with pytest.raises(rll_jax.InputError, match="holds another run"):
        rll_jax.Classifier(workdir="classifier").fit(POINTS, LABELS)

    def batches(epoch):
        if index == epoch == 1:
            signal.raise_signal(signal.SIGINT)
        return [np.ones(2, np.float32)]

    signal.signal(signal.SIGINT, signal.default_int_handler)
    step = training.gradient_step(lambda w, s, x, *_, **__: (w * x.sum(), ({}, s)), optax.sgd(1))
    state = training.TrainState.create(np.float32(0), optax.sgd(1))
    with pytest.raises(KeyboardInterrupt):
        training.train(
            step,
            state,
            batches,
            epochs=9,
            key=jax.random.key(0),
            validate=lambda state: {"loss": jax.device_put(state.params)},
            workdir="stopped",
        )
    pathlib.Path(f"../two_{index}").write_bytes(pickle.dumps(results))
    jax.distributed.shutdown()


@pytest.fixture(scope="module")
def root(tmp_path_factory, start):
    root = tmp_path_factory.mktemp("devices")
    np.savez(root / "table.npz", x=POINTS, y=LABELS, x_test=POINTS, y_test=LABELS)
    hosts = [root / "first", root / "second"]
    hosts[1].mkdir()
    fit_all(1, hosts[0])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for child in [start(host, in_two_processes, port, i) for i, host in enumerate(hosts)]:
        status, output = child.wait()
        assert status == 0, output
    status, output = start(hosts[0], on_four_devices).wait()
    assert status == 0, output
    return root


@pytest.mark.parametrize(
    ("name", "size", "epochs"), [("two_0", 2, 2), ("two_1", 2, 2), ("four", 4, 3)]
)
def test_losses_gradients_and_parameters_equal_one_devices(root, name, size, epochs):
    found, wanted = pickle.loads((root / name).read_bytes()), fit_all(epochs, None)
    assert len(found) == 3
    for model, (devices, *run) in found.items():
        assert devices == size
        chex.assert_trees_all_close(run, list(wanted[model][1:]), rtol=1e-3, atol=2e-5)


def test_only_the_first_process_writes(root):
    assert not list((root / "second").iterdir())
    assert (root / "first/classifier/report.html").is_file()


def test_a_signal_to_one_process_stops_both_after_a_checkpoint(root):
    assert [path.name for path in root.glob("first/stopped/checkpoints/*")] == ["2"]


def test_auto_leaves_the_cluster_to_jax_and_an_address_is_the_only_one_bound(monkeypatch):
    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    monkeypatch.setattr(jax.distributed, "initialize", initialize := mock.Mock())
    monkeypatch.setattr(hosts, "_route_collectives", mock.Mock())
    hosts.connect()
    hosts.connect(coordinator="auto")
    hosts.connect(coordinator="127.0.0.1:1234", num_processes=2, process_id=0)
    auto, named = (call.kwargs for call in initialize.call_args_list)
    assert list(auto) == ["local_device_ids", "shutdown_timeout_seconds"]
    assert named["coordinator_bind_address"] == "127.0.0.1:1234"
    for flags in ({"process_id": 0}, {"coordinator": "host"}, {"coordinator": "127.0.0.1:1234"}):
        with pytest.raises(rll_jax.InputError, match="--coordinator"):
            hosts.connect(**flags)


def test_devices_of_several_slices_make_one_mesh_host_by_host():
    devices = [
        mock.Mock(id=k, process_index=k % 2, slice_index=k % 2, platform="gpu") for k in range(4)
    ]
    mesh = training.mesh.data_mesh(devices)
    assert [device.id for device in mesh.devices] == [0, 2, 1, 3]


@pytest.mark.parametrize(("error", "status"), [(0.001, None), (0.1, 1), (np.nan, 1)])
def test_the_check_fails_if_the_cpu_disagrees(monkeypatch, capsys, error, status):
    def on_cpu(function, models):
        return [(losses * (1 + error), rate) for losses, rate in function(models)]

    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setattr(check, "_TIMED_SECONDS", 0)
    monkeypatch.setattr(check.timing, "in_new_process", on_cpu)
    monkeypatch.setattr(sys, "exit", stop := mock.Mock())
    check.run(models=["lda"])
    assert stop.call_args == (status and mock.call(status))
    assert ("DIFFERS" in capsys.readouterr().out) == bool(status)
