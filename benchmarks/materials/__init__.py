"""Inputs (`tables`, `recordings`) and engines (`engines`, `exporters`) that suites share."""
