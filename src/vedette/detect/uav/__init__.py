"""Incidents in flights."""

from vedette.detect.uav.sensor import CALM_S, FlightSensor, judge

__all__ = ["CALM_S", "FlightSensor", "judge"]
