"""Everything that goes beyond Flower's public API. It is checked against the pinned version.

`tasks` takes the place of Flower's SuperExec, `grid` is how the server fetches replies, and
`__main__` runs a SuperLink or a SuperNode with the checks that Flower lacks, such as `replies`.
"""

# Flower sends a message as a tree of parts: five that describe it, and its arrays in 5 MiB pieces.
MAX_PARTS, MAX_PART_BYTES = 12, 16 << 20
SECRET_OPTION = "--superexec-auth-secret-file"
# In a SuperNode's output.
CONNECTED, REFUSED = "SuperNode ID:", "Failed to initialize the connection"


def has_replied(supernode_output: str) -> bool:
    return supernode_output.rfind("Sent successfully") > supernode_output.rfind("Receiving:")


def check_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise ValueError(f"a message has {count:,} parts; the limit is {MAX_PARTS}")
