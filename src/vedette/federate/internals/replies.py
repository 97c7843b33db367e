"""What a site may send. Flower checks who sent a message, and keeps whatever it is."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any

from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.object_store import NoObjectInStoreError, ObjectStore
from starlette.exceptions import HTTPException

from vedette.federate.internals import check_parts

_MAX_ENVELOPE_BYTES = 64 << 10  # the SuperLink keeps one for the whole run


def only_replies(push_messages: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """One reply to each question, from the site that was asked. It may be announced again."""
    replies: dict[str, ObjectTree] = {}
    lock = Lock()

    def push_reply(request: Any, state: Any) -> Any:
        said, tree = request.messages_list[0].metadata, request.message_object_trees[0]
        check_parts(sum(1 for _ in iterate_object_tree(tree)))
        question = state.message_store.get(said.reply_to_message_id)
        with lock:
            if not (
                question is not None
                and question.metadata.dst_node_id == request.node.node_id
                and said.dst_node_id == SUPERLINK_NODE_ID
                and said.message_id == tree.object_id
                and request.ByteSize() <= _MAX_ENVELOPE_BYTES
                and _is_whole(tree, state.object_store)
                and replies.setdefault(said.reply_to_message_id, tree) == tree
            ):
                raise HTTPException(403)
            return push_messages(request, state)

    return push_reply


def _is_whole(tree: ObjectTree, store: ObjectStore) -> bool:
    """A part keeps the children that it was first named with, which a later tree could hide."""
    first: dict[str, ObjectTree] = {}
    for part in iterate_object_tree(tree):
        with suppress(NoObjectInStoreError):
            first[part.object_id] = store.get_object_tree(part.object_id)
        if first.setdefault(part.object_id, part) != part:
            return False
    return True
