"""Runs of many nodes, and runs under a limit on the address space."""

import pytest
from gym import LIVE, probe, small_run
from stopping import checkpoints, run_and_kill

MICRO = {"model": "gpt-tiny:layers=1,width=16,heads=1,context=8", "steps": 2}
PARAMETERS = 7536


def limited(gigabytes):
    return ["sh", "-c", f'ulimit -s 8192 && ulimit -v {gigabytes * 10**9 // 1024} && exec "$@"', "sh"]


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "demo"},
        {"strategy": "signsgd:ties=coin"},
        {"strategy": "noloco:H=1"},
        {"strategy": "async-diloco:H=1", **LIVE},
    ],
    ids=lambda settings: settings["strategy"],
)
def test_hundreds_of_nodes_give_the_same_bits_on_any_number_of_cores(gym, settings):
    one, three = (gym.run(nodes=200, cores=cores, **MICRO, **settings) for cores in (1, 3))
    assert (one["weights_hash"], one["wire_bytes"]) == (three["weights_hash"], three["wire_bytes"])


def test_a_checkpoint_keeps_an_all_gather_in_flight_once(gym):
    # After 7 steps, 100 messages of 2 kB are on their way to each node.
    settings = {"model": MICRO["model"], "strategy": "streaming-diloco:H=6,delay=2", "nodes": 100}
    killed = run_and_kill(gym, **settings)
    first, *later = checkpoints(gym)
    assert first.stat().st_size < 100 * (6 * 4 * PARAMETERS + 20_000)
    for file in later:
        file.unlink()
    assert gym.json("resume", killed)["weights_hash"] == gym.run(steps=20, **settings)["weights_hash"]


def test_stacks_shrink_to_fit_the_address_space_and_change_nothing(gym):
    arguments = small_run(strategy="diloco:H=2", nodes=600, **MICRO)  # whose usual stacks take 5 GB
    squeezed = gym(*arguments, "--json", launcher=limited(4))
    assert "to fit `ulimit -v`, each node's thread has a stack of" in squeezed.stderr
    unlimited = gym.json(*arguments)
    assert unlimited["weights_hash"] in squeezed.stdout
    assert unlimited["wire_bytes"] == 2 * 599 * 4 * PARAMETERS


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"nodes": 10_000, **MICRO}, "10000 nodes of 7536 parameters need about"),
        ({"nodes": 400, "model": "gpt-small"}, "400 nodes of 842496 parameters need about"),
        ({"nodes": 130, "model": "gpt-small", "strategy": "diloco:codec=2bit"}, "with the strategy's state"),
        ({"nodes": 2, "model": "gpt-small:kernels=aten", "batch": 2000}, "passes of 2000 samples need about"),
    ],
)
def test_a_run_that_the_address_space_cannot_hold_is_refused_with_that_cause(gym, settings, words):
    message = gym(*small_run(**settings), launcher=limited(4), status=2).stderr
    assert words in message and "`ulimit -v` leaves" in message and "raise that limit" in message
    assert "ulimit -u" not in message


def test_a_strategy_that_outgrows_the_address_space_later_is_told_the_cause(gym):
    run = gym.json(*small_run(strategy=probe("hoards")), launcher=limited(4), status=1)
    assert "out of memory. `ulimit -v` limits the address space" in run["message"]
