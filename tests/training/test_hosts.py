"""Two hosts that each read their own shards. As root, each has a network namespace of its own."""

import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

import rll_jax
from rll_jax.workflows import topics

OPTIONS = {"model": "lda", "epochs": 2, "language": "en", "in_memory_mb": 0.01, "workdir": "run"}
# As on Debian, a machine's own name is a loopback address.
AS_HOST = """
echo 127.0.0.1 localhost > hosts
echo 127.0.1.1 host$0 >> hosts
echo 10.99.0.$((2 - $0)) host$((1 - $0)) >> hosts
mount --bind hosts /etc/hosts && hostname host$0 && exec "$@"
"""


def ip(command):
    return subprocess.run(["ip", *command.split()], capture_output=True, check=False).returncode


@pytest.fixture
def network():
    """The coordinator's address, and what starts a command on each host."""
    names = [f"rll-test-{os.getpid()}-{k}" for k in range(2)]
    if not shutil.which("ip") or ip(f"netns add {names[0]}"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        yield f"127.0.0.1:{port}", [[], []]
        return
    try:
        ip(f"netns add {names[1]}")
        if ip(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}"):
            pytest.skip("The kernel has no virtual Ethernet.")
        for k, name in enumerate(names):
            for step in (
                f"addr add 10.99.0.{k + 1}/24 dev wire",
                "link set wire up",
                "link set lo up",
            ):
                assert not ip(f"-n {name} {step}")
        starts = [["ip", "netns", "exec", x, "unshare", "-u", "sh", "-c", AS_HOST] for x in names]
        yield "host0:1234", [[*start, str(k)] for k, start in enumerate(starts)]
    finally:
        for name in names:
            ip(f"netns delete {name}")


def test_two_hosts_find_each_other_and_end_as_one_does(tmp_path, monkeypatch, network):
    words = np.array([["cats", "purr", "naps"], ["stocks", "fall", "bonds"]])
    folders = [tmp_path / name for name in ("first", "second", "alone")]
    for folder in folders:
        folder.mkdir()
        for k, theme in enumerate(words):
            lines = map(" ".join, np.random.default_rng(k).choice(theme, (200, 9)))
            (folder / f"{k}.txt").write_text("\n".join(lines))
    (folders[1] / "0.txt").write_bytes(bytes(100))  # The second host must never read it.

    coordinator, starts = network
    command = [sys.executable, "-m", "rll_jax.experiments.topics", "--data=*.txt", "--num_topics=2"]
    command += [f"--{name}={value}" for name, value in OPTIONS.items()]
    command += [f"--coordinator={coordinator}", "--num_processes=2"]
    children = [
        subprocess.Popen([*start, *command, f"--process_id={k}"], cwd=folders[k])
        for k, start in enumerate(starts)
    ]
    try:
        monkeypatch.chdir(folders[2])
        topics.run(data="*.txt", num_topics=[2], **OPTIONS)
        assert [child.wait(240) for child in children] == [0, 0]
    finally:
        for child in children:
            child.kill()
    together, alone = (rll_jax.load(folder / "run/model") for folder in folders[::2])
    np.testing.assert_allclose(together.topic_word_, alone.topic_word_, rtol=1e-3)
    assert [x["loss"] for x in together.history_] == pytest.approx(
        [x["loss"] for x in alone.history_], 1e-4
    )
