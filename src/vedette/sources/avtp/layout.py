"""Where IEEE 1722's fields lie in an Ethernet frame with one VLAN tag."""

ETHER_TYPE = 0x22F0
VLAN_TYPE = 0x8100
TAG_TYPES = (VLAN_TYPE, 0x88A8, 0x9100)
TAG_BYTES, MOST_TAGS = 4, 2
HEADER_BYTES = 58  # what a model reads: as far as the first MPEG-TS packet's continuity counter

DESTINATION = slice(0, 6)
SOURCE = slice(6, 12)
TAG_AND_TYPE = slice(12, 18)
SUBTYPE = 18
FLAGS = 19
SEQUENCE = 20
STREAM_ID = slice(22, 30)
TIMESTAMP = slice(30, 34)
DATA_LENGTH = slice(38, 40)
# The rest is IEC 61883's: its 1394 and CIP headers, then source packets of a time and MPEG-TS.
PACKET_TAG = 40
CIP_FLAGS = 44
BLOCK_COUNT = 45
SOURCE_TIMESTAMP = slice(50, 54)

# Values of SUBTYPE. From FIRST_CONTROL on, a frame has no sequence number where streams have it.
IEC_61883, AAF, CVF, CRF, TSCF, ENCRYPTED = 0x00, 0x02, 0x03, 0x04, 0x05, 0x6E
FIRST_CONTROL = 0x80

# Bits of FLAGS, and one of CIP_FLAGS.
STREAM_ID_VALID, MEDIA_RESTART, TIMESTAMP_VALID = 0x80, 0x08, 0x01
VERSION, VERSION_1 = 0x70, 0x10
HAS_SOURCE_PACKETS = 0x04

# Version 1 of the stream header (IEEE 1722-2025, 4.7.4) has longer counters and names its clock.
# Counted from the subtype, these of its bytes are those of version 0, up to HEADER_BYTES.
AS_VERSION_0 = (0, 1, 15, 3, *range(4, 12), *range(20, 24), *range(32, 56))

CIP_BYTES = 8
SOURCE_PACKET_BYTES = 192
INJECTED = "injected"  # the attack class
WINDOW_FRAMES = "window_frames"  # on the card of a model that judges a window, not one frame
