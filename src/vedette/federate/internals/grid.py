"""Flower's grid waits for hours on a reply that is half uploaded, and fails on a garbled one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from flwr.app import Message, RecordDict
from flwr.common.serde import message_from_proto
from flwr.proto.message_pb2 import Message as Envelope
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.runtime_pb2 import PullAppMessagesRequest
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import (
    ObjectPullError,
    ObjectUnavailableError,
    inflate_object_from_contents,
)
from flwr.supercore.run import Run
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.superlink.grid.http_grid import HttpGrid


class WaryGrid(HttpGrid):
    """It never waits for one site, so that site costs the others no time."""

    def __init__(self, client: RuntimeHttpClient, token: str, run: Run) -> None:
        super().__init__(token=token)
        self.set_run(run)
        self._client = client  # this one does not retry for ever if the SuperLink is gone
        self._pull = calls.make_pull_object_fn_protobuf(client.PullObject, self.node, run.run_id)
        self._release = calls.make_confirm_message_received_fn_protobuf(
            client.ConfirmMessageReceived, self.node, run.run_id
        )

    def pull_messages(  # type: ignore[override]  # less its deprecated keyword
        self, reply_to_message_ids: Iterable[str]
    ) -> Iterator[Message]:
        """The SuperLink offers a reply until it is released, so late and spare ones are too."""
        asked = set(reply_to_message_ids)
        offered = self._runtime_client.PullMessages(PullAppMessagesRequest())
        for envelope, tree in zip(offered.messages_list, offered.message_object_trees, strict=True):
            if envelope.metadata.reply_to_message_id in asked:
                try:
                    yield self._reply(envelope, tree)
                except ObjectUnavailableError, ObjectPullError:
                    continue
            self._release(envelope.metadata.message_id)

    def _reply(self, envelope: Envelope, tree: ObjectTree) -> Message:
        """Only the envelope says who sent it: the SuperLink has checked that, and not the parts."""
        envelope.ClearField("content")
        if envelope.HasField("error"):
            return message_from_proto(envelope)
        parts = {part.object_id: self._pull(part.object_id) for part in iterate_object_tree(tree)}
        envelope.content.SetInParent()
        reply = message_from_proto(envelope)
        # Flower has many ways to fail on parts that it did not write. The reply then stays empty.
        with suppress(Exception):
            sent: Any = inflate_object_from_contents(tree.object_id, parts)
            reply.content = RecordDict(dict(sent.content))
        return reply
