"""Exporters' own column names: which are dropped, and which stay features."""

import polars as pl
import pytest

from vedette.sources.tables import open_tables
from vedette.sources.tables.roles import reason_by_name

# The names under None are features.
EXPORTERS = {
    "nfdump": {
        "timestamp": "ts,te,tr,Date first seen,Date flow start",
        "address": "sa,da,nh,ra,ismc,Src IP Addr,X-Src IP Addr",
        "source port": "sp,Src Pt",
        None: "td,dp,Dst Pt,pr,flg,ipkt,ibyt,stos,Duration,Flows",
    },
    "IPFIX": {
        "timestamp": "flowStartSeconds,flowEndMilliseconds,flowStartSysUpTime,"
        "systemInitTimeMilliseconds",
        "address": "sourceIPv4Address,destinationIPv6Address,ipNextHopIPv4Address,"
        "sourceMacAddress,postNATSourceIPv4Address",
        "source port": "sourceTransportPort,tcpSourcePort,postNAPTSourceTransportPort",
        "identifier": "flowId,observationDomainId",
        "TCP sequence number": "tcpSequenceNumber",
        None: "destinationTransportPort,protocolIdentifier,octetDeltaCount,flowEndReason,"
        "flowDurationMilliseconds,sourceIPv4PrefixLength,flowIdleTimeout",
    },
    "NetFlow data sets": {
        "timestamp": "FLOW_START_MILLISECONDS,FLOW_END_MILLISECONDS,FIRST_SWITCHED,LAST_SWITCHED",
        "address": "IPV4_SRC_ADDR,IPV4_DST_ADDR,IPV4_NEXT_HOP",
        "source port": "L4_SRC_PORT",
        "identifier": "DNS_QUERY_ID,Dataset",
        None: "L4_DST_PORT,L7_PROTO,FLOW_DURATION_MILLISECONDS,SRC_TO_DST_SECOND_BYTES,"
        "SRC_TO_DST_IAT_MIN,MIN_IP_PKT_LEN,CLIENT_TCP_FLAGS",
    },
    "NFStream": {
        "timestamp": "bidirectional_first_seen_ms,src2dst_last_seen_ms",
        "address": "src_ip,src_mac,src_oui",
        None: "dst_port,ip_version,bidirectional_duration_ms,src2dst_min_piat_ms,expiration_id",
    },
    "Argus": {
        "timestamp": "StartTime,LastTime,SrcStartTime,stime",
        "address": "SrcAddr,DstMac,SrcOui",
        "source port": "Sport",
        "identifier": "SrcId,sIpId",
        "TCP sequence number": "SrcTCPBase",
        None: "Dport,Dur,RunTime,IdleTime,SrcBytes,sTtl,sHops,TnBPSrcIP,N_IN_Conn_P_DstIP",
    },
    "tshark and Edge-IIoT": {
        "timestamp": "frame.time,frame.time_relative,frame.time_epoch,icmp.transmit_timestamp",
        "address": "ip.src_host,ipv6.dst,eth.src,arp.src.proto_ipv4,_ws.col.Source",
        "source port": "tcp.srcport,udp.port",
        "row number": "frame.number",
        "identifier": "tcp.stream,udp.stream,mbtcp.trans_id",
        "TCP sequence number": "tcp.ack_raw",
        None: "frame.time_delta,udp.time_delta,frame.len,tcp.dstport,tcp.flags.ack,ip.ttl",
    },
    "Suricata": {
        "timestamp": "timestamp,flow.start,flow.end",
        "address": "dest_ip,ether.src_macs",
        "row number": "pcap_cnt",
        "identifier": "flow_id,community_id",
        None: "dest_port,flow.age,flow.pkts_toserver,app_proto",
    },
    "TON_IoT and CICIoT": {
        "timestamp": "ts,date,time",
        "address": "src_ip_numeric,device_mac",
        None: "src_ip_bytes,Number,IAT,Time_To_Live,src_ip_1_count,dst_host_count,Srate",
    },
    "short names without nfdump's pairs": {None: "sp,te,ra,da"},
}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_identities_are_dropped_and_features_kept(exporter):
    expected = {n: why for why, names in EXPORTERS[exporter].items() for n in names.split(",")}
    (table,) = open_tables(pl.DataFrame({name: [1] for name in expected}))
    assert {name: reason_by_name(table, name) for name in expected} == expected
