"""Ordinary traffic, chosen for how much it resembles attacks. Each activity sends in a scene."""

from collections.abc import Callable

from vedette.simulate.network.benign import (
    automation,
    clients,
    local,
    near_misses,
    servers,
    streams,
)
from vedette.simulate.network.scene import Scene

Activity = Callable[[Scene], None]

# An activity that is listed twice is drawn twice as often.
ACTIVITIES: tuple[Activity, ...] = (
    clients.browsing,
    clients.shared_address,
    clients.gadget,
    clients.hole_punching,
    clients.outage,
    clients.fallback_list,
    clients.retry_storm,
    clients.file_sharing,
    clients.traceroute,
    servers.web_server,
    servers.back_end,
    servers.connection_pool,
    servers.broker,
    servers.open_connections,
    servers.resolver,
    servers.datagram_server,
    servers.ping_target,
    servers.collector,
    servers.mail_relay,
    servers.background_radiation,
    automation.tcp_polling,
    automation.steady_polling,
    automation.health_checks,
    automation.udp_polling,
    automation.ping_monitor,
    automation.long_ping,
    *[automation.scripted_logins] * 3,
    automation.remote_work,
    automation.file_transfers,
    streams.calls,
    streams.video,
    streams.udp_bulk,
    streams.tcp_bulk,
    streams.tcp_stream,
    streams.other_protocols,
    local.announcements,
    local.name_searches,
    local.discovery,
    local.neighbour_lookups,
    local.ipv6_neighbours,
    local.address_reuse,
    local.failover,
    local.proxy_arp,
    local.two_interfaces,
    local.arp_beacon,
    *[near_misses.backscatter, near_misses.oddities] * 2,
)
