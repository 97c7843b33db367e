"""The sites as the server sees them: by name, and any of them may fail."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.federate.messages import DECLINED

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.5
_MAX_REASON_LENGTH = 200


@dataclass(frozen=True)
class Answers[T]:
    given: dict[str, T]  # in the order of the names, so that results do not depend on timing
    left_out: dict[str, str]
    questions: dict[str, Message]
    needed: int  # for a quorum


@dataclass(frozen=True)
class Fleet:
    grid: Grid
    names: Mapping[int, str]  # by node
    timeout_s: float
    # Those whose latest answer was that they have nothing to give. Such a site may then leave.
    declined: set[str] = field(default_factory=set)

    def quorum(self, declined: int = 0) -> int:
        """Half of the sites that have rows to give, or bad ones could wait to be alone."""
        return max(1, math.ceil((len(self.names) - declined) / 2))

    def online(self) -> dict[int, str]:
        nodes = set(self.grid.get_node_ids())
        return {node: name for node, name in self.names.items() if node in nodes}

    def gather(self, least: int, patience_s: float = 0) -> None:
        """Waits that long for every site, and for `least` of them however long it takes."""
        deadline, told = time.monotonic() + patience_s, None
        awaited = set(self.names.values()) - self.declined
        while absent := sorted(awaited - set(self.online().values())):
            is_enough = len(self.names) - len(absent) >= least
            if is_enough and time.monotonic() >= deadline:
                return
            if absent != told:
                limit = f", for {deadline - time.monotonic():.0f} s at most" if is_enough else ""
                log.info("Waiting for %s%s", listing(absent), limit)
                told = absent
            time.sleep(_LONGEST_PAUSE_S)

    def ask[T](self, kind: str, content: RecordDict, read: Callable[[RecordDict], T]) -> Answers[T]:
        """`read` raises a VedetteError to leave a site out."""
        online = self.online()
        left_out = {
            name: "is not connected" for node, name in self.names.items() if node not in online
        }
        questions = {
            name: Message(content, node, kind, ttl=self.timeout_s) for node, name in online.items()
        }
        self.grid.push_messages(list(questions.values()))
        # With the node, as Flower lets one site answer another's question.
        pending = {
            (question.metadata.message_id, question.metadata.dst_node_id): name
            for name, question in questions.items()
        }
        given, deadline, pause_s = {}, time.monotonic() + self.timeout_s, _FIRST_PAUSE_S
        while pending and time.monotonic() < deadline:
            time.sleep(pause_s := min(1.2 * pause_s, _LONGEST_PAUSE_S))
            online = self.online()  # first, so that a site that answers and leaves is heard
            for reply in self.grid.pull_messages([question for question, _ in pending]):
                answered = reply.metadata.reply_to_message_id, reply.metadata.src_node_id
                if (name := pending.pop(answered, None)) is None:
                    continue
                self.declined.discard(name)
                try:
                    if reply.has_error():
                        if reply.error.code == DECLINED:
                            self.declined.add(name)
                        raise VedetteError(str(reply.error.reason)[:_MAX_REASON_LENGTH])
                    given[name] = read(reply.content)
                except VedetteError as error:
                    left_out[name] = str(error)
            for gone in [(question, node) for question, node in pending if node not in online]:
                left_out[pending.pop(gone)] = "was disconnected"
        left_out |= dict.fromkeys(pending.values(), f"gave no answer within {self.timeout_s:g} s")
        return Answers(
            dict(sorted(given.items())),
            dict(sorted(left_out.items())),
            questions,
            self.quorum(len(self.declined)),
        )
