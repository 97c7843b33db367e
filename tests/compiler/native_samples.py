import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.compiler.native.memory import be16, be32, be64, le16, le32, mix, prefetch, u8

WORDS = np.dtype([("loads", "i8", 6), ("hash", "i8")], align=True)
SECRET = -0x61C8864680B583EB


@kernel
def hashed(word):
    return mix(word, SECRET)


@entry(np.uint8, int, WORDS)
def read_words(data, at, out):
    prefetch(data, at + 10**9)
    loads = out[0].loads
    loads[0], loads[1], loads[2] = u8(data, at), be16(data, at), be32(data, at)
    loads[3], loads[4], loads[5] = be64(data, at), le16(data, at), le32(data, at)
    out[0].hash = hashed(loads[3])
    return len(data) - at
