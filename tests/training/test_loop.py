import signal
import weakref

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from rll_jax import DivergenceError, InputError
from rll_jax.training import TrainState, gradient_step, loop, train, workdir
from rll_jax.training.accumulating import AccumulatingStep
from rll_jax.training.averaging import average_parameters, averaged

TRUTH = np.float32([2, -1])
ADAM = optax.adam(0.1)


def regression(params, model_state, batch, key, *, step, train):
    error = batch @ (params - TRUTH) + 0.01 * jax.random.normal(key)
    return (error**2).mean(), ({"size": jnp.abs(error).mean()}, model_state + 1)


def batches(epoch):
    return np.random.default_rng(epoch).normal(size=(10, 8, 2)).astype(np.float32)


def fit(epochs, *, objective=regression, optimizer=ADAM, batches=batches, **options):
    state = TrainState.create(np.zeros(2, np.float32), optimizer, np.int32(0))
    step = gradient_step(objective, optimizer)
    return train(step, state, batches, epochs=epochs, key=jax.random.key(0), **options)


def test_it_learns_records_and_traces_once():
    chex.clear_trace_counter()
    result = fit(15, objective=chex.assert_max_traces(regression, 1))
    np.testing.assert_allclose(result.state.params, TRUTH, atol=0.02)
    assert result.state.step == result.state.model_state == 150
    assert list(result.history[-1]) == ["epoch", "step", "loss", "size"]
    assert result.history[-1]["loss"] < result.history[0]["loss"] / 100


def test_early_stopping_returns_the_best_state_even_after_resuming(tmp_path):
    def validate(state):
        return {"loss": abs(int(state.step) - 30)}

    fit(4, validate=validate, patience=2, workdir=tmp_path)
    result = fit(20, validate=validate, patience=2, workdir=tmp_path)
    assert [row["validation_loss"] for row in result.history] == [20, 10, 0, 10, 20]
    assert result.epoch == 3
    chex.assert_trees_all_equal(result.state, fit(3).state)


def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path):
    asked = []

    def flaky(epoch):
        asked.append(epoch)
        if len(asked) == 4:
            raise KeyboardInterrupt
        return batches(epoch)

    with pytest.raises(KeyboardInterrupt):
        fit(5, batches=flaky, workdir=tmp_path, checkpoint_seconds=0)
    resumed, unbroken = fit(5, batches=flaky, workdir=tmp_path), fit(5)
    assert asked == [0, 1, 2, 3, 3, 4]
    chex.assert_trees_all_equal(resumed.state, unbroken.state)
    assert resumed.history == unbroken.history
    assert any(b"size" in path.read_bytes() for path in tmp_path.glob("events.out.tfevents.*"))
    with pytest.raises(InputError, match="already trained for 5 epochs"):
        fit(4, workdir=tmp_path)


def test_nan_names_its_step_and_keeps_the_last_good_checkpoint(tmp_path):
    def poisoned(epoch):
        data = batches(epoch)
        data[3] *= np.nan if epoch == 2 else 1
        return data

    with pytest.raises(DivergenceError, match=r"step 24: the loss became nan.*learning_rate"):
        fit(5, batches=poisoned, workdir=tmp_path, checkpoint_seconds=0)
    chex.assert_trees_all_equal(fit(2, batches=None, workdir=tmp_path).state, fit(2).state)


def test_a_runaway_loss_names_its_likely_cause():
    def unbounded(params, model_state, batch, key, *, step, train):
        return -jnp.exp(params).sum(), ({}, model_state)

    with pytest.raises(DivergenceError, match="learning rate"):
        fit(1, optimizer=optax.sgd(10.0))
    with pytest.raises(DivergenceError, match="no lower bound"):
        fit(20, objective=unbounded)


def test_a_damaged_checkpoint_is_named(tmp_path):
    fit(1, workdir=tmp_path)
    for path in (tmp_path / "checkpoints" / "10" / "arrays").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:5])
    with pytest.raises(InputError, match=r"checkpoints.10: this checkpoint is damaged"):
        fit(2, workdir=tmp_path)


def test_the_average_is_steadier_than_the_last_step():
    state = fit(40, optimizer=optax.chain(optax.adam(0.5), average_parameters(0.2))).state
    errors = [np.abs(x - TRUTH).max() for x in (averaged(state.opt_state), state.params)]
    assert errors[0] < errors[1] / 2


def test_a_workdir_takes_one_run_at_a_time(tmp_path):
    second = workdir.claim(tmp_path, {})
    with workdir.claim(tmp_path, {}), pytest.raises(InputError, match="another run is using"):
        second.__enter__()


def test_a_used_workdir_refuses_changes_but_not_more_epochs(tmp_path):
    with workdir.claim(tmp_path, {"rate": 9}, TRUTH):
        pass  # With no checkpoint there is nothing to protect.
    with workdir.claim(tmp_path, {"rate": 1, "epochs": 1}, TRUTH):
        fit(1, workdir=tmp_path)
    with workdir.claim(tmp_path, {"rate": 1, "epochs": 2}, TRUTH):
        assert fit(2, workdir=tmp_path).epoch == 2
    for settings, data, message in [({"rate": 2}, TRUTH, "rate was 1"), ({}, -TRUTH, "data")]:
        with pytest.raises(InputError, match=message), workdir.claim(tmp_path, settings, data):
            pass


def test_ctrl_c_keeps_every_step_and_a_second_one_does_not_wait(tmp_path):
    def interrupted(times):
        def some_batches(epoch):
            for number, batch in enumerate(batches(epoch)):
                for _ in range(times * ((epoch, number) == (1, 4))):
                    signal.raise_signal(signal.SIGINT)
                yield batch

        with pytest.raises(KeyboardInterrupt):
            fit(3, batches=some_batches, workdir=tmp_path)
        return [path.name for path in (tmp_path / "checkpoints").iterdir()]

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    assert (interrupted(2), interrupted(1)) == (["10"], ["14"])
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    with pytest.raises(InputError, match="already trained for 2 epochs"):
        fit(1, workdir=tmp_path)
    chex.assert_trees_all_equal(fit(3, workdir=tmp_path), fit(3))


def test_the_host_makes_batches_while_the_device_works(monkeypatch):
    def slow(state, batch, key):
        return state, {"loss": jax.lax.fori_loop(0, 50, lambda _, x: jnp.sin(x @ x), batch).mean()}

    def watched(*arguments):
        results.append(advance(*arguments))
        return results[-1]

    def some_batches(epoch):
        for _ in range(5):
            busy.append(bool(results) and not results[-1][1]["loss"].is_ready())
            yield np.ones((256, 256), np.float32)

    results, busy, advance = [], [], loop.advance
    monkeypatch.setattr(loop, "advance", watched)
    train(slow, TrainState.create(TRUTH), some_batches, epochs=1, key=jax.random.key(0))
    assert sum(busy) >= 2


def test_an_epoch_streams_and_is_never_held_whole():
    def many_batches(epoch):
        for _ in range(500):
            batch = np.ones((8, 2), np.float32)
            made.append(weakref.ref(batch))
            alive.append(sum(reference() is not None for reference in made))
            yield batch

    made, alive = [], []
    assert fit(1, batches=many_batches).state.step == 500
    assert max(alive) <= 110


def test_a_batch_in_parts_gives_the_step_of_the_whole_batch():
    def objective(params, model_state, batch, key, **_):
        return ((batch @ params) ** 2).mean(), ({"size": batch.mean()}, model_state)

    optimizer, batch = optax.sgd(0.1), np.arange(12, dtype=np.float32).reshape(6, 2) / 10
    state = TrainState.create(np.ones(2, np.float32), optimizer)
    steps = AccumulatingStep(objective, optimizer, 3), gradient_step(objective, optimizer)
    found, wanted = (step(state, batch, jax.random.key(0)) for step in steps)
    np.testing.assert_allclose(jax.tree.leaves(found[1]), jax.tree.leaves(wanted[1]), rtol=1e-5)
    np.testing.assert_allclose(found[0].params, wanted[0].params, rtol=1e-5)
