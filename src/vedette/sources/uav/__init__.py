"""Flight logs and telemetry, as one sample for each report of the GPS receiver.

ulog, topic_files -> px4 -------+-> samples -> features (with filters and movement)
link, mavlink -> telemetry -----+

`recognise` tells these inputs from others, and `flights` reads any log.
"""
