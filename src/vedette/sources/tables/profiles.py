"""The public data sets that are known by content. Column names here are keys: see `column_key`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

# What `--features shared` stands for. `flow_state` is shared too, but CIC's files lack it.
SHARED_COLUMNS = ("duration", "protocol", "src_packets", "dst_packets", "src_bytes", "dst_bytes")
FLOW_STATE = "flow_state"
SHARED_NAMES = (*SHARED_COLUMNS, FLOW_STATE, "dst_port")
UNITS = {
    "duration": "seconds",
    "src_packets": "packets",
    "dst_packets": "packets",
    "src_bytes": "bytes",
    "dst_bytes": "bytes",
}


def _groups(**members: str) -> dict[str, str]:
    return {member: group for group, names in members.items() for member in names.split()}


# The states of Zeek (which NSL-KDD uses too) and of Argus, in the four kinds that both can tell.
FLOW_STATES = _groups(
    unanswered="s0 sh shr req int eco",
    open="s1 s2 s3 con acc ecr",
    closed="sf fin clo",
    reset="rej rsto rstr rstos0 rstrh rst",
)


@dataclass(frozen=True)
class Profile:
    name: str
    signature: str  # a table that has all these columns is this data set
    labels: str  # the first that is present is the label, and the rest are left out
    shared: Mapping[str, str]  # each shared name, and the columns that may hold it
    leave_out: Mapping[str, str] = field(default_factory=dict)  # reason: columns
    state: str | None = None
    seconds_per_duration: float = 1
    coarse_label: str | None = None  # says only attack or not, for rows whose label is empty
    empty_label: str | None = None  # the class of such a row if it is no attack
    families: Mapping[str, str] = field(default_factory=dict)  # by the label, or its first word
    classes_are_families: bool = False
    day_first: bool = False
    recorded: tuple[date, date] | None = None  # the first and last day, which can settle 07/03
    may_be_unset: str = ""  # JSON leaves out an unset field, in every line if need be
    # Files with no header: their columns, how many may be cut from the end, and a row's start.
    columns: str = ""
    optional_columns: int = 0
    row_pattern: str = ""

    def scale_of(self, shared_name: str) -> float:
        return self.seconds_per_duration if shared_name == "duration" else 1


_ARGUS = {
    "duration": "dur",
    "protocol": "proto",
    "src_packets": "spkts",
    "dst_packets": "dpkts",
    "src_bytes": "sbytes",
    "dst_bytes": "dbytes",
    "dst_port": "dport dsport",
}
_CICFLOWMETER = {
    "duration": "flow_duration",
    "src_packets": "total_fwd_packets total_fwd_packet tot_fwd_pkts",
    "dst_packets": "total_backward_packets total_bwd_packets tot_bwd_pkts",
    "src_bytes": "total_length_of_fwd_packets total_length_of_fwd_packet totlen_fwd_pkts",
    "dst_bytes": "total_length_of_bwd_packets total_length_of_bwd_packet totlen_bwd_pkts",
    "dst_port": "destination_port",
}
_CIC_FAMILIES = _groups(
    DoS="dos", DDoS="ddos", Bot="bot botnet", PortScan="portscan", BruteForce="ftp ssh"
) | _groups(Infiltration="infiltration infilteration", WebAttack="web brute sql")
# The official split. The raw files differ from it only in their columns.
_UNSW = Profile(
    "UNSW-NB15",
    signature="smean ct_srv_src",
    labels="attack_cat label",
    shared=_ARGUS,
    leave_out={
        "identifies the testbed's machines": "sttl dttl ct_state_ttl",
        "TCP sequence number": "stcpb dtcpb",
    },
    state="state",
    coarse_label="label",
    empty_label="Normal",
    families={"backdoors": "Backdoor"},
    classes_are_families=True,
    columns="id dur proto service state spkts dpkts sbytes dbytes rate sttl dttl sload dload "
    "sloss dloss sinpkt dinpkt sjit djit swin stcpb dtcpb dwin tcprtt synack ackdat smean "
    "dmean trans_depth response_body_len ct_srv_src ct_state_ttl ct_dst_ltm ct_src_dport_ltm "
    "ct_dst_sport_ltm ct_dst_src_ltm is_ftp_login ct_ftp_cmd ct_flw_http_mthd ct_src_ltm "
    "ct_srv_dst is_sm_ips_ports attack_cat label",
    optional_columns=2,
    row_pattern=r"\d+ \S+ \S+ \S+ (int|fin|con|req|acc|rst|clo|eco|par|urn|no) ",
)

PROFILES = (
    Profile(
        "NSL-KDD",
        signature="protocol_type flag srv_count dst_host_count",
        labels="label class labels attack attack_type",
        shared={"protocol": "protocol_type"},
        leave_out={
            "how hard the row is, judged from its label": "difficulty difficulty_level level"
        },
        state="flag",
        # The grouping of the KD-IDS paper: worm is DoS, httptunnel is R2L.
        families=_groups(
            DoS="back land neptune pod smurf teardrop apache2 mailbomb processtable udpstorm worm",
            Probe="ipsweep nmap portsweep satan mscan saint",
            R2L="ftp guess imap multihop phf spy warezclient warezmaster httptunnel named "
            "sendmail snmpgetattack snmpguess xlock xsnoop",
            U2R="buffer loadmodule perl rootkit ps sqlattack xterm",
        ),
        classes_are_families=True,
        columns="duration protocol_type service flag src_bytes dst_bytes land wrong_fragment "
        "urgent hot num_failed_logins logged_in num_compromised root_shell su_attempted num_root "
        "num_file_creations num_shells num_access_files num_outbound_cmds is_host_login "
        "is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate "
        "same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count "
        "dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate "
        "dst_host_srv_diff_host_rate dst_host_serror_rate dst_host_srv_serror_rate "
        "dst_host_rerror_rate dst_host_srv_rerror_rate label difficulty",
        optional_columns=2,
        row_pattern=r"\S+ (tcp|udp|icmp) \S+ [a-z]",
    ),
    replace(
        _UNSW,
        name="UNSW-NB15 raw",
        signature="smeansz ct_srv_src",
        shared=_ARGUS
        | {"smean": "smeansz", "dmean": "dmeansz", "response_body_len": "res_bdy_len"}
        | {"sinpkt": "sintpkt", "dinpkt": "dintpkt"},
        columns="srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss "
        "service sload dload spkts dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth "
        "res_bdy_len sjit djit stime ltime sintpkt dintpkt tcprtt synack ackdat is_sm_ips_ports "
        "ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm "
        "ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat label",
        row_pattern=r"(\d+\.){3}\d+ \S+ (\d+\.){3}\d+ ",
    ),
    _UNSW,
    Profile(
        "BoT-IoT",
        signature="saddr daddr spkts sbytes dur",
        labels="category attack subcategory",
        coarse_label="attack",
        shared=_ARGUS,
        leave_out={"row number": "pkseqid seq", "maker of a MAC address": "soui doui sco dco"},
        state="state",
    ),
    Profile(
        "CIC-IDS2017",
        signature="flow_duration flow_bytes_s flow_iat_mean",
        labels="label attempted_category",
        shared=_CICFLOWMETER,
        leave_out={"repeated column": "fwd_header_length_1"},
        seconds_per_duration=1e-6,
        families=_CIC_FAMILIES,
        day_first=True,
        recorded=(date(2017, 7, 3), date(2017, 7, 7)),
    ),
    Profile(
        "IoTID20",
        signature="flow_duration flow_byts_s flow_id src_ip",
        labels="cat label sub_cat",
        coarse_label="label",
        shared=_CICFLOWMETER,
        seconds_per_duration=1e-6,
        day_first=True,
    ),
    Profile(
        "CSE-CIC-IDS2018",
        signature="flow_duration flow_byts_s flow_iat_mean",
        labels="label cat sub_cat",
        shared=_CICFLOWMETER,
        seconds_per_duration=1e-6,
        families=_CIC_FAMILIES,
        day_first=True,
        recorded=(date(2018, 2, 14), date(2018, 3, 2)),
    ),
    Profile(
        "Zeek conn log (IoT-23)",
        signature="conn_state orig_pkts resp_pkts",
        labels="detailed_label det_label label",
        shared={"protocol": "proto", "dst_port": "id_resp_p"}
        | {"src_packets": "orig_pkts", "dst_packets": "resp_pkts"}
        | {"src_bytes": "orig_ip_bytes", "dst_bytes": "resp_ip_bytes"},
        leave_out={"depends on the sensor's settings": "local_orig local_resp tunnel_parents"},
        state="conn_state",
        coarse_label="label",
        empty_label="Benign",
        may_be_unset="service duration orig_bytes resp_bytes history",
    ),
)
BY_NAME = {profile.name: profile for profile in PROFILES}
