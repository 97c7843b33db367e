import io

import numpy as np

from vedette.simulate.pcap import write_frames, write_header


def test_frames_are_cut_to_their_captured_length_and_keep_their_wire_length():
    file = io.BytesIO()
    frames = np.array([[1, 2, 3], [4, 5, 6]], np.uint8)
    write_header(file, snap_bytes=96)
    write_frames(
        file, np.array([1_000_002, 3_000_000]), frames, np.array([3, 1]), np.array([3, 60])
    )
    assert file.getvalue() == bytes.fromhex(
        "d4c3b2a1 0200 0400 00000000 00000000 60000000 01000000"
        "01000000 02000000 03000000 03000000 010203"
        "03000000 00000000 01000000 3c000000 04"
    )


def test_whole_frames_are_the_default():
    file = io.BytesIO()
    write_frames(file, np.array([5]), np.array([[7, 8]], np.uint8))
    assert file.getvalue() == bytes.fromhex("00000000 05000000 02000000 02000000 0708")
