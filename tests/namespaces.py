"""A network of a test's own, with no way out."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def own_network():
    """For this thread, and all that it starts."""
    if sys.platform != "linux" or not shutil.which("ip"):
        pytest.skip("needs Linux and iproute2")
    with Path("/proc/thread-self/ns/net").open() as home:
        try:
            os.unshare(os.CLONE_NEWNET)
        except PermissionError:
            pytest.skip("not allowed to make a network namespace")
        try:
            yield
        finally:
            os.setns(home, os.CLONE_NEWNET)


def link(*commands):
    for command in commands:
        subprocess.run(["ip", "link", *command.split()], check=True)


def add_pair(near="near", far="far"):
    link(f"add name {near} type veth peer name {far}", f"set {near} up", f"set {far} up")


def send(frames, name="far"):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as channel:
        channel.bind((name, 0))
        for frame in frames:
            channel.send(frame)
