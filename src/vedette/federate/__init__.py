"""Training across sites that cannot share traffic (FedTransKD-IDS), on Flower.

    site_data -> summary -> agreement -> plan -> client <-> server, strategies -> transfer

`simulation` runs those apps in Flower's simulation engine, and `deployment` on a SuperLink and
SuperNodes. Only `internals/` goes beyond Flower's public API.
"""

import os

# Flower reads these as it is imported, which only modules of this package do.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")
