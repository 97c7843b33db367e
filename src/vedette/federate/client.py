"""A site's side of the rounds, as a Flower ClientApp."""

from collections.abc import Callable

import numpy as np
from flwr.app import Context, Error, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp

from vedette.console import counted, log
from vedette.errors import VedetteError
from vedette.federate.learner import Learner
from vedette.federate.messages import (
    DECLINED,
    FAILED,
    Instruction,
    Question,
    Standing,
    facts_in,
    pack,
    vector_in,
)
from vedette.federate.site_data import DeclinedError
from vedette.federate.summary import summarise


def client_app(learner_of: Callable[[Context], Learner]) -> ClientApp:
    app = ClientApp(mods=[_guarded])

    @app.query()
    def describe(message: Message, context: Context) -> Message:
        question = facts_in(message.content, Question)
        return Message(pack(summarise(learner_of(context).site, question.binary)), reply_to=message)

    @app.train()
    @app.evaluate()
    def follow(message: Message, context: Context) -> Message:
        is_last = message.metadata.message_type == MessageType.EVALUATE
        return Message(_follow(learner_of(context), message.content, is_last), reply_to=message)

    return app


def _follow(learner: Learner, content: RecordDict, is_last: bool) -> RecordDict:
    try:
        asked = facts_in(content, Instruction)
        weights = vector_in(content, asked.plan.network.size)
    except VedetteError as error:
        raise VedetteError(f"the server {error}; does it run this version of Vedette?") from None
    if is_last:
        learner.shared = asked.plan.detector(weights)
    plan, done = asked.plan, asked.round
    with np.errstate(all="ignore"):  # the server names a site whose update overflowed
        rows, accuracy = learner.standing(plan, weights)
        change = None if is_last else learner.update(plan, weights, done, asked.proximal_mu)
    if not done:
        log.info("Training for %s", counted(plan.settings.rounds, "round"))
    elif plan.settings.is_shown(done):
        right = "" if accuracy is None else f": {accuracy:.2%} right here"
        log.info("Round %d of %d%s", done, plan.settings.rounds, right)
    return pack(Standing(rows=rows, accuracy=accuracy), change)


def _guarded(
    message: Message, context: Context, handle: Callable[[Message, Context], Message]
) -> Message:
    """Flower would send the server an exception's text, which could quote a row."""
    try:
        return handle(message, context)
    except Exception as error:
        log.warning("left out of a round: %s", error)
        if isinstance(error, DeclinedError):
            return Message(Error(DECLINED, str(error)), reply_to=message)
        return Message(Error(FAILED, "failed; see its own log"), reply_to=message)
