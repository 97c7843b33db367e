"""The checks that Flower lacks, on a real SuperLink with sites played by the test."""

import gzip
import json
from contextlib import ExitStack
from itertools import repeat

import httpx
import numpy as np
import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from flwr.app import Array, ArrayRecord, Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2
from flwr.proto.message_pb2 import ConfirmMessageReceivedRequest, ObjectTree, PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable import inflatable_object as parts
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from vedette.errors import VedetteError
from vedette.federate.deployment import _superlink, run_site
from vedette.federate.internals import MAX_PARTS, tasks
from vedette.federate.internals.__main__ import WaryClient
from vedette.federate.keys import Keys, initialise
from vedette.federate.messages import MAX_WEIGHTS, Question, pack, vector_in


class Site:
    def __init__(self, stack, keys, address):
        key = load_ssh_private_key(keys.private_key.read_bytes(), None)
        signer = NodeAuthHttpInterceptor(key, key.public_key())
        self.client = stack.enter_context(
            FleetHttpClient.from_server_address(address, False, str(keys.authority), [signer])
        )
        hello = fleet_pb2.ActivateNodeRequest(
            public_key=public_key_to_bytes(key.public_key()), heartbeat_interval=1800
        )
        self.node = Node(node_id=self.client.ActivateNode(hello).node_id)

    def asked(self, grid):
        grid.push_messages([Message(content(), self.node.node_id, "train")])
        answer = self.client.PullMessages(fleet_pb2.PullMessagesRequest(node=self.node))
        question = message_from_proto(answer.messages_list[0])
        receipt = {"node": self.node, "run_id": question.metadata.run_id}
        self.client.ConfirmMessageReceived(
            ConfirmMessageReceivedRequest(**receipt, message_object_id=question.metadata.message_id)
        )
        return question

    def announce(self, message, children=None):
        """Gives a function that uploads the message's parts."""
        vars(message.metadata)["_message_id"] = message.object_id
        tree = parts.get_object_tree(message)
        if children:
            tree = ObjectTree(object_id=tree.object_id, children=children)
        request = fleet_pb2.PushMessagesRequest(
            node=self.node, messages_list=[message_to_proto(message)], message_object_trees=[tree]
        )
        session = self.client.PushMessages(request)
        own = {"node": self.node, "run_id": message.metadata.run_id}

        def upload():
            for name in session.objects_to_push:
                part = parts.get_all_nested_objects(message)[name].deflate()
                self.client.PushObject(
                    PushObjectRequest(
                        **own, session_id=session.session_id, object_id=name, object_content=part
                    )
                )

        return upload


def content(*weights):
    return pack(Question(binary=True), np.array(weights) if weights else None)


def test_a_site_can_only_answer_for_itself_and_holds_up_no_other(loopback_only, tmp_path):
    initialise(tmp_path, ["north", "south"], None)
    keys = Keys.open(tmp_path, of_server=True)
    with ExitStack() as stack:
        _, address, secret = stack.enter_context(_superlink(keys, tmp_path))
        run = tasks.server_run(str(address), keys.authority, secret, keys.site_keys())
        grid, _, _ = stack.enter_context(run)
        north, south = (Site(stack, Keys(tmp_path / n), str(address)) for n in ("north", "south"))

        def replies(*questions):
            found = grid.pull_messages(each.metadata.message_id for each in questions)
            return [reply.content for reply in found]

        slow, quick = north.asked(grid), south.asked(grid)
        north.announce(first := Message(content(1), reply_to=slow))
        finish = north.announce(first)
        with pytest.raises(httpx.HTTPStatusError):
            north.announce(Message(content(4), reply_to=slow))
        # Named as a leaf, a stored part would bring along all of its own.
        with pytest.raises(httpx.HTTPStatusError):
            south.announce(
                Message(content(), reply_to=quick), [ObjectTree(object_id=first.object_id)]
            )
        south.announce(Message(content(2), reply_to=quick))()
        assert [vector_in(each, 1) for each in replies(slow, quick)] == [2]
        assert replies(slow) == []
        finish()
        assert [vector_in(each, 1) for each in replies(slow)] == [1]

        question = south.asked(grid)
        order = Message(content(), reply_to=north.asked(grid))
        order.metadata.dst_node_id = south.node.node_id
        long = content()
        long["arrays"] = ArrayRecord([np.array([n]) for n in range(MAX_PARTS)])
        meddling, wordy = (Message(content(), reply_to=question) for _ in range(2))
        vars(meddling.metadata)["_src_node_id"] = north.node.node_id
        wordy.metadata.group_id = "x" * 100_000
        for site, refused in [
            (north, meddling),
            (south, wordy),
            (north, Message(content(), reply_to=question)),
            (north, Message(content(), south.node.node_id, "evaluate")),
            (north, order),
            (south, Message(long, reply_to=question)),
        ]:
            with pytest.raises(httpx.HTTPStatusError):
                site.announce(refused)

        garbled = Message(content(3), reply_to=question)
        garbled.content["arrays"]["0"].shape = None
        south.announce(garbled)()
        assert [dict(each) for each in replies(question)] == [{}]


def test_the_largest_network_fits_in_a_message():
    weights = np.arange(MAX_WEIGHTS)
    assert len(parts.get_all_nested_objects(pack(Question(binary=True), weights))) < MAX_PARTS


def test_an_array_cannot_name_one_piece_again_and_again():
    array = Array(np.zeros(3))
    (piece,) = array.children
    body = json.loads(parts.get_object_body(array.deflate(), Array))
    body["arraychunk_ids"] *= MAX_PARTS + 1
    contents = {
        "array": parts.add_header_to_object_body(json.dumps(body).encode(), array),
        piece: array.children[piece].deflate(),
    }
    with pytest.raises(ValueError, match="has 13 parts; the limit is 12"):
        inflate_object_from_contents("array", contents)


def test_a_site_takes_no_redirect_and_no_endless_or_packed_answer():
    def answer(status, chunks, **headers):
        def serve(request):
            return httpx.Response(status, headers=headers, content=iter(chunks))

        with WaryClient(transport=httpx.MockTransport(serve), follow_redirects=True) as client:
            return client.post("https://server.invalid/")

    assert answer(200, [b"a", b"b"]).content == b"ab"
    assert answer(307, [], location="https://other.invalid/").status_code == 307
    packed = gzip.compress(bytes(1000), mtime=0)
    assert answer(200, [packed], **{"content-encoding": "gzip"}).content == packed
    with pytest.raises(ValueError, match="over 16 MB"):
        answer(200, repeat(bytes(1 << 20)))


def test_a_site_ends_when_its_supernode_fails(loopback_only, whole, tmp_path):
    initialise(tmp_path, ["north"], None)
    (keys := Keys(tmp_path / "north")).authority.write_text("cut short")
    with pytest.raises(VedetteError, match="Flower's supernode stopped"):
        run_site(keys, whole, 0)
