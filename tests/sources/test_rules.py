import random
from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from vedette.sources.places import PLACE, address_words, network_words
from vedette.sources.rules import NO_RULE, Rule, RuleSet

HOSTS = ["10.0.0.0", "10.0.0.255", "10.0.1.0", "255.255.255.255", "2001:db8::", "2001:db8::1"]
HOSTS += ["2001:db8::8000:0:0:0", "2001:db8::ffff:ffff:ffff:ffff", "2001:db9::1"]
BLOCKS = [*HOSTS, "10.0.0.0/24", "0.0.0.0/0", "2001:db8::/64", "2001:db8::8000:0:0:0/65", None]


@pytest.mark.parametrize("both_ways", [False, True])
def test_blocks_hold_the_addresses_that_the_standard_library_says(both_ways):
    def holds(blocks, hosts):
        pairs = zip(blocks, hosts, strict=True)
        return all(not block or ip_address(host) in ip_network(block) for block, host in pairs)

    rng = random.Random(0)
    for _ in range(200):
        rules = [rng.choices(BLOCKS, k=2) for _ in range(6)]
        flows = [rng.choices(HOSTS, k=2) for _ in range(2)]
        places = [(0, *address_words(src), *address_words(dst), 0, 0, 0) for src, dst in flows]
        words = ([block and network_words(block) for block in rule] for rule in rules)
        given = RuleSet([Rule(1, src_ip=a, dst_ip=b) for a, b in words], both_ways=both_ways)
        for hosts, found in zip(flows, given.first_match(np.array(places, PLACE)), strict=True):
            matches = [holds(r, hosts) or (both_ways and holds(r, hosts[::-1])) for r in rules]
            assert found == (matches.index(True) if any(matches) else NO_RULE)
