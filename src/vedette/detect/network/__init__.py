"""The network sensor: verdicts on looks at flows, grouped into incidents as they come."""

from vedette.detect.network.sensor import watch_network

__all__ = ["watch_network"]
