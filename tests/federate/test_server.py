import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord

from tests.federate.local import LocalGrid, run_locally
from vedette.errors import VedetteError
from vedette.federate import deployment, server
from vedette.federate.gains import everyones_rows, judge
from vedette.federate.history import History
from vedette.federate.learner import Learner
from vedette.federate.poison import POISONS, PoisonedLearner
from vedette.federate.settings import AGGREGATORS


@pytest.fixture
def learners(sites):
    return [Learner(site) for site in sites]


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "checkpoint"


def accuracy(history, sites):
    return judge(history.detector, everyones_rows(sites, history.detector)).accuracy


def in_training(names, change):
    def tamper(name, reply):
        return change(reply) if name in names and reply.metadata.message_type == "train" else reply

    return tamper


def sending(make):
    def change(reply):
        (update,) = reply.content["arrays"].to_numpy_ndarrays()
        made = make(update)
        reply.content["arrays"] = ArrayRecord(
            {"0": made if isinstance(made, Array) else Array(made)}
        )
        return reply

    return change


def claiming(rows):
    def change(reply):
        reply.content["config"]["json"] = json.dumps({"rows": rows, "accuracy": 1})
        return reply

    return change


@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_only_the_averages_believe_a_row_count(learners, sites, tmp_path, aggregator):
    honest = run_locally(learners, tmp_path / "a", aggregator=aggregator, rounds=4)
    assert accuracy(honest, sites) > 0.95
    boast = in_training(["site-1"], claiming(10**9))
    boasted = run_locally(learners, tmp_path / "b", boast, aggregator=aggregator, rounds=4)
    assert np.allclose(honest.weights, boasted.weights) == (not aggregator.startswith("fed"))


@pytest.mark.parametrize("poison", POISONS)
def test_the_geometric_median_withstands_two_poisoned_sites_of_five(
    learners, sites, checkpoint, poison
):
    learners[3:] = [PoisonedLearner(site, poison) for site in sites[3:]]
    assert accuracy(run_locally(learners, checkpoint, binary=True, rounds=10), sites) > 0.97


def test_the_average_does_not(learners, sites, checkpoint):
    learners[3:] = [PoisonedLearner(site, "noise") for site in sites[3:]]
    assert accuracy(run_locally(learners, checkpoint, aggregator="fedavg"), sites) < 0.9


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (sending(lambda update: update * np.nan), "sent NaN or infinite weights"),
        (sending(lambda update: update[:-1]), "sent weights of the wrong shape"),
        (sending(lambda update: update.astype(np.int32)), "sent weights of the wrong shape"),
        (
            sending(lambda _: Array("float32", (1,), "numpy.ndarray", b"\x93NUMPY")),
            "sent weights of the wrong shape",
        ),
        (claiming(-1), "sent no valid standing"),
        (lambda reply: None, "gave no answer within 0.01 s"),
    ],
)
def test_a_bad_site_is_left_out_by_name(learners, checkpoint, caplog, change, reason):
    history = run_locally(learners, checkpoint, in_training(["site-2"], change), rounds=1)
    (only,) = history.record.rounds
    assert only.left_out == {"site-2": reason} and only.is_applied
    assert f"round 1: left out site-2: {reason}" in caplog.text


def test_a_site_with_no_rows_is_left_out_and_with_none_at_all_there_is_no_model(
    learners, sites, tmp_path
):
    empty = Learner(replace(sites[0], rows=sites[0].rows.rows(np.arange(0))))
    history = run_locally([empty, *learners[1:]], tmp_path / "a", rounds=1)
    assert "training rows" in history.record.rounds[0].left_out["site-1"]
    with pytest.raises(VedetteError, match="no site has rows to train on"):
        run_locally([empty], tmp_path / "b")


def with_other_columns(site):
    inputs = tuple(replace(entry, name=f"other {entry.name}") for entry in site.rows.inputs)
    return replace(site, rows=replace(site.rows, inputs=inputs))


def test_a_site_with_none_of_the_columns_fails_in_the_first_round(
    learners, sites, checkpoint, monkeypatch
):
    def take_part(keys, stranger):
        def interrupt(name, reply):
            if reply.has_error():
                raise InterruptedError
            return reply

        with pytest.raises(InterruptedError):
            run_locally([stranger, *learners[1:]], checkpoint, interrupt)
        return ""

    monkeypatch.setattr(deployment, "_take_part", take_part)
    with pytest.raises(VedetteError, match="site-1: has none of the shared model's columns"):
        deployment.run_site(mock.Mock(), with_other_columns(sites[0]), 0)


def test_the_server_does_not_wait_for_a_site_that_declined_and_left(
    learners, sites, checkpoint, monkeypatch
):
    """Of five sites two never come, so the one that leaves was part of the quorum."""
    learners[0] = stranger = Learner(with_other_columns(sites[0]))
    monkeypatch.setattr(
        LocalGrid, "get_node_ids", lambda grid: list(grid.learners)[bool(stranger.misfit) : 3]
    )
    history = run_locally(learners, checkpoint, rounds=3)
    assert history.record.rounds[-1].left_out["site-1"] == "is not connected"
    assert all(round_.is_applied for round_ in history.record.rounds)


def test_a_sites_exception_stays_at_the_site(learners, checkpoint, caplog):
    learners[0].update = lambda *_: int("a secret cell")
    history = run_locally(learners, checkpoint, rounds=1)
    assert history.record.rounds[0].left_out == {"site-1": "failed; see its own log"}


def test_too_few_valid_updates_leave_the_previous_model(learners, checkpoint, caplog):
    spoil = in_training(["site-1", "site-2", "site-3"], sending(lambda update: update * np.nan))
    after_first = []

    def from_the_second_round(name, reply):
        if not checkpoint.exists():
            return reply
        after_first.append(History.load(checkpoint).weights)
        return spoil(name, reply)

    history = run_locally(learners, checkpoint, from_the_second_round, rounds=2)
    assert np.array_equal(history.weights, after_first[0])
    assert "round 2: has 2 of the 3 updates it needs; the previous model stays" in caplog.text
    checkpoint.unlink()
    with pytest.raises(VedetteError, match="no round had enough valid updates"):
        run_locally(learners, checkpoint, spoil, rounds=1)


def test_a_round_in_which_half_of_the_answers_are_bad_does_not_cost_the_model(
    learners, sites, checkpoint
):
    huge = in_training(["site-3"], sending(lambda update: np.full_like(update, 1e20)))

    def once_absent(name, reply):
        is_third = checkpoint.exists() and len(History.load(checkpoint).record.rounds) == 2
        return None if name == "site-1" and is_third else huge(name, reply)

    assert accuracy(run_locally(learners[:3], checkpoint, once_absent, rounds=8), sites) > 0.95


def test_one_site_of_five_cannot_set_the_plan_alone(learners, checkpoint):
    with pytest.raises(VedetteError, match="too few sites"):
        run_locally(learners, checkpoint, lambda name, reply: reply if name == "site-5" else None)


def test_a_resumed_run_ends_as_an_unbroken_one_does(learners, checkpoint, tmp_path):
    def interrupt(name, reply):
        if checkpoint.exists() and len(History.load(checkpoint).record.rounds) == 2:
            raise KeyboardInterrupt
        return reply

    with pytest.raises(KeyboardInterrupt):
        run_locally(learners, checkpoint, interrupt, rounds=4)
    resumed, unbroken = (
        run_locally(learners, path, rounds=4) for path in (checkpoint, tmp_path / "b")
    )
    assert np.array_equal(resumed.weights, unbroken.weights)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(VedetteError, match="is damaged; begin again with --restart"):
        History.load(checkpoint)


def test_a_round_takes_a_tenth_of_the_bytes_of_the_papers_cnn(learners, checkpoint):
    # 32 and 64 filters of 10, then 6 x 64 inputs to 444 neurons, then 2; four bytes, both ways.
    papers = 2 * 4 * (11 * 32 + 321 * 64 + 385 * 444 + 445 * 2)
    assert run_locally(learners, checkpoint, rounds=1).record.rounds[0].site_bytes < papers / 10


def test_an_update_does_not_show_a_rare_category_or_class(learners, sites, checkpoint):
    history = run_locally(learners, checkpoint, rounds=1)
    plan, train = history.record.plan, sites[0].train
    common = np.flatnonzero(train.labels != 1)

    def update(rows):
        site = replace(sites[0], rows=replace(rows, held_out=np.zeros(len(rows.labels), bool)))
        return Learner(site).update(plan, history.weights, 0, 0)

    few = np.flatnonzero(train.labels == 1)[:4]
    assert np.array_equal(update(train.rows(np.r_[common, few])), update(train.rows(common)))

    def with_four_rows_of(code):
        features = train.features.copy()
        state = features[:, [entry.name for entry in train.inputs].index("state")]
        state[:4], state[4:] = code, 0
        return replace(train, features=features)

    assert np.array_equal(update(with_four_rows_of(1)), update(with_four_rows_of(2)))


def test_a_network_too_large_to_send_is_refused(learners, checkpoint, monkeypatch):
    monkeypatch.setattr(server, "MAX_WEIGHTS", 1_000)
    with pytest.raises(VedetteError, match="weights, and the limit is 1,000; use --network mlp"):
        run_locally(learners, checkpoint)


def test_an_answer_to_another_sites_question_is_not_taken(learners, checkpoint):
    def from_a_neighbour(reply):
        vars(reply.metadata)["_src_node_id"] += 1
        return reply

    name = learners[0].site.name
    history = run_locally(learners, checkpoint, in_training([name], from_a_neighbour), rounds=1)
    assert history.record.rounds[0].left_out == {name: "gave no answer within 0.01 s"}
