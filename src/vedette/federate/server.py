"""The server's side of the rounds, as a Flower ServerApp."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
from flwr.app import Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid, ServerApp

from vedette.console import counted, listing, log
from vedette.errors import VedetteError
from vedette.federate.agreement import agree
from vedette.federate.fleet import Answers, Fleet
from vedette.federate.history import History, Record, Round
from vedette.federate.learner import longest_update
from vedette.federate.messages import (
    MAX_WEIGHTS,
    Instruction,
    Question,
    Standing,
    Update,
    facts_in,
    pack,
    size_bytes,
    vector_in,
)
from vedette.federate.settings import Settings
from vedette.federate.strategies import AVERAGES, PROXIMAL_MU, STRATEGIES
from vedette.federate.summary import Summary
from vedette.graph import Array

_MOMENTUM = 0.5
_TRIES_TO_AGREE = 3
_LONGEST_UPDATE = 3  # times the usual length


def server_app(
    fleet_of: Callable[[Grid], Fleet], settings: Settings, checkpoint: Path
) -> ServerApp:
    """It goes on from the checkpoint if there is one, and leaves its result there."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        fleet = fleet_of(grid)
        history = History.load(checkpoint) if checkpoint.exists() else None
        done = len(history.record.rounds) if history else 0
        if done:
            log.info("Resuming after round %d of %d", done, settings.rounds)
        fleet.gather(0 if history else fleet.quorum(), fleet.timeout_s)
        history = history or _begin(fleet, settings)
        for _ in range(done, settings.rounds):
            history = _train(fleet, history)
            history.save(checkpoint)
        if not any(round_.is_applied for round_ in history.record.rounds):
            checkpoint.unlink()
            raise VedetteError("no round had enough valid updates, so no model was written")
        _deliver(fleet, history).save(checkpoint)

    return app


def _name_left_out(step: str, answers: Answers[Any], before: Mapping[str, str] = {}) -> None:
    for name, reason in answers.left_out.items():
        if before.get(name) != reason:
            log.warning("%s: left out %s: %s", step, name, reason)
    if returned := [name for name in before if name in answers.given]:
        log.info("%s: back again: %s", step, listing(returned))


def _begin(fleet: Fleet, settings: Settings) -> History:
    question = pack(Question(binary=settings.binary))
    for _ in range(_TRIES_TO_AGREE):
        answers = fleet.ask(MessageType.QUERY, question, partial(facts_in, kind=Summary))
        _name_left_out("agreeing on an encoding", answers)
        if len(answers.given) >= answers.needed:
            break
        fleet.gather(fleet.quorum())
    else:
        few = "too few sites have" if answers.given else "no site has"
        raise VedetteError(f"{few} rows to train on and answered, so no model was written")
    plan = agree(list(answers.given.values()), settings)
    log.info(
        "%s agreed on %s, and the classes %s",
        *(counted(len(answers.given), "site"), counted(len(plan.columns), "column")),
        listing(plan.classes, 20),
    )
    if plan.network.size > MAX_WEIGHTS:
        raise VedetteError(
            f"the network would have {plan.network.size:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}; use --network mlp, or --drop columns of many categories"
        )
    weights = plan.network.initial(settings.seed)
    return History(Record(plan=plan, sites=tuple(answers.given)), weights, np.zeros_like(weights))


def _train(fleet: Fleet, history: History) -> History:
    record, plan = history.record, history.record.plan
    done = len(record.rounds)
    step = f"round {done + 1}"
    fleet.gather(fleet.quorum())
    proximal_mu = PROXIMAL_MU if plan.settings.aggregator == "fedprox" else 0
    content = pack(Instruction(plan=plan, round=done, proximal_mu=proximal_mu), history.weights)
    reply_bytes = [0]

    def read(reply: RecordDict) -> Update:
        update = Update(facts_in(reply, Standing), vector_in(reply, len(history.weights)))
        reply_bytes.append(size_bytes(reply))
        return update

    answers = fleet.ask(MessageType.TRAIN, content, read)
    _name_left_out(step, answers, record.rounds[-1].left_out if done else {})
    is_applied, usual_length = False, 0.0
    if len(answers.given) < answers.needed:
        log.warning(
            "%s: has %d of the %d updates it needs; the previous model stays",
            step,
            len(answers.given),
            answers.needed,
        )
    else:
        if plan.settings.aggregator not in AVERAGES:
            answers, usual_length = _shortened(answers, record)
        with np.errstate(all="ignore"):
            velocity = _MOMENTUM * history.velocity + _aggregate(answers, plan.settings, done)
            weights = history.weights + velocity
        if is_applied := bool(np.isfinite(weights).all()):
            history = replace(history, weights=weights, velocity=velocity)
        else:
            log.warning("%s: the combined update is not finite; the previous model stays", step)
    accuracies = _accuracies({name: update.standing for name, update in answers.given.items()})
    if plan.settings.is_shown(done):
        _show(done, plan.settings.rounds, accuracies)
    this = Round(
        accuracies=accuracies,
        left_out=answers.left_out,
        is_applied=is_applied,
        usual_length=usual_length,
        site_bytes=size_bytes(content) + max(reply_bytes),
    )
    return replace(history, record=record.model_copy(update={"rounds": (*record.rounds, this)}))


def _shortened(answers: Answers[Update], record: Record) -> tuple[Answers[Update], float]:
    """Each update cut to a few times the usual length, and that length in this round.

    While good sites are away, bad ones can be half or more of those that answer, which no
    aggregator withstands. Such a round then costs a few steps, not the model.
    """
    lengths = {
        name: float(np.linalg.norm(each.change.astype(float)))
        for name, each in answers.given.items()
    }
    usual = min(median_low(lengths.values()), longest_update(record.plan.settings))
    earlier = max((round_.usual_length for round_ in record.rounds), default=0) or usual
    limit = _LONGEST_UPDATE * min(usual, earlier)
    shortened = {
        name: replace(each, change=each.change * (limit / lengths[name]))
        for name, each in answers.given.items()
        if lengths[name] > limit
    }
    return replace(answers, given=answers.given | shortened), min(usual, limit)


def _aggregate(answers: Answers[Update], settings: Settings, done: int) -> Array:
    """The strategy gets replies that were made here, from checked values alone."""
    replies = [
        Message(update.for_strategy(), reply_to=answers.questions[name])
        for name, update in answers.given.items()
    ]
    strategy = STRATEGIES[settings.aggregator](len(replies))
    combined, _ = strategy.aggregate_train(done + 1, replies)
    assert combined is not None
    return combined.to_numpy_ndarrays()[0].astype(np.float32)


def _deliver(fleet: Fleet, history: History) -> History:
    record = history.record
    content = pack(Instruction(plan=record.plan, round=len(record.rounds)), history.weights)
    answers = fleet.ask(MessageType.EVALUATE, content, partial(facts_in, kind=Standing))
    _name_left_out("the final scores", answers, record.rounds[-1].left_out)
    if answers.left_out:
        log.info(
            "If %s missed the model, run the server again, or use `federate transfer` there",
            listing(answers.left_out),
        )
    accuracies = record.accuracies | _accuracies(answers.given)
    _show(len(record.rounds), len(record.rounds), accuracies)
    return replace(history, record=record.model_copy(update={"accuracies": accuracies}))


def _accuracies(standings: Mapping[str, Standing]) -> dict[str, float]:
    return {name: each.accuracy for name, each in standings.items() if each.accuracy is not None}


def _show(done: int, rounds: int, accuracies: Mapping[str, float]) -> None:
    if values := list(accuracies.values()):
        log.info(
            "Round %d of %d: %.2f%% right at the median site, %.2f%% at the worst",
            *(done, rounds, 100 * np.median(values), 100 * min(values)),
        )
