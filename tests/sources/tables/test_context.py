import pytest

from vedette.graph import Input
from vedette.sources.tables import open_tables, read_records

NEW_YEAR_US = 1_704_067_200_000_000  # 2024-01-01, UTC


def context(path):
    batches = read_records(open_tables(path), [Input("a")], lambda r: r.context, context=True)
    return next(batches).row(0, named=True)


def test_addresses_ports_and_protocol_are_found_by_name(save):
    path = save("a,Src IP,sport,daddr,Dst Port,proto\n1,10.0.0.1,0xc0a8,FE80::1,80.0,6\n")
    assert list(context(path).values()) == [None, "10.0.0.1", 49320, "fe80::1", 80, "tcp"]


@pytest.mark.parametrize(
    "header",
    [
        "ts,sa,sp,da,dp,pr",
        "Date first seen,Src IP Addr,Src Pt,Dst IP Addr,Dst Pt,Proto",
        "flowStartSeconds,sourceIPv4Address,sourceTransportPort,destinationIPv4Address,"
        "destinationTransportPort,protocolIdentifier",
        "FLOW_START_MILLISECONDS,IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL",
        "bidirectional_first_seen_ms,src_ip,src_port,dst_ip,dst_port,protocol",
        "frame.time_epoch,ip.src,tcp.srcport,ip.dst,tcp.dstport,ip.proto",
    ],
)
def test_each_exporters_names_describe_an_alert(save, header):
    path = save(f"a,{header}\n1,1704067200,10.0.0.1,5000,10.0.0.2,80,17\n")
    assert list(context(path).values()) == [NEW_YEAR_US, "10.0.0.1", 5000, "10.0.0.2", 80, "udp"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,src,dst\n1,10.0.0.2:83,[fe80::1]:443\n", ["10.0.0.2", 83, "fe80::1", 443]),
        ("a,src_ip_numeric,dst_ip\n1,3232235777,200\n", ["192.168.1.1", None, None, None]),
        ("a,ip.src,ipv6.src,tcp.srcport,udp.srcport\n1,,::1,,53\n", ["::1", 53, None, None]),
    ],
)
def test_addresses_and_ports_are_read_in_other_forms(save, text, expected):
    assert list(context(save(text)).values())[1:5] == expected


@pytest.mark.parametrize(
    ("header", "ends"),
    [
        ("Quelle,Ziel,next_hop", (1, 2)),
        ("Ziel,Quelle,next_hop", (2, 1)),
        ("target_ip,src_ip,next_hop", (2, 1)),
        ("Quelle,Ziel,Gateway", (None, None)),
        ("Gateway,src_ip,dst_ip", (2, 3)),
        ("client,server,next_hop", (1, 2)),
        ("client,src_ip,dst_ip", (2, 3)),
        ("server_ip,src_ip,dst_ip", (2, 3)),
        ("source,src_ip,dst_ip", (2, 3)),
    ],
)
def test_of_three_addresses_the_ends_are_chosen_or_none_is(save, header, ends):
    found = context(save(f"a,{header}\n1,10.0.0.1,10.0.0.2,10.0.0.3\n"))
    assert [found["src_ip"], found["dst_ip"]] == [end and f"10.0.0.{end}" for end in ends]


def test_addresses_that_are_found_by_content_get_a_note(save, notes):
    found = context(save("a,server,von,nach\n1,nginx,10.0.0.1:83,::1\n2,nginx,-,::1\n"))
    assert list(found.values())[1:4] == ["10.0.0.1", 83, "::1"]
    assert "taking 'von' as src_ip, 'nach' as dst_ip" in notes.text
