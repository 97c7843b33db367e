"""`--max-flash` and `--max-ram`."""

import re

import pytest

import vedette
from vedette.errors import VedetteError
from vedette.export import Program


def test_boosting_stops_where_the_flash_is_full(flows, model):
    assert Program(model.detector).footprint.flash_bytes > 9 << 10
    small = vedette.train(flows, family="boosted", epochs=20, max_flash="9KB", max_ram="2KB")
    assert 7 << 10 < Program(small.detector).footprint.flash_bytes <= 9 << 10


@pytest.mark.parametrize("option", ["flash", "ram"])
def test_a_budget_that_nothing_meets_names_one_that_would(flows, option):
    with pytest.raises(VedetteError, match="no model fits") as refusal:
        vedette.train(flows, family="bayes", **{f"max_{option}": 100})
    enough = re.search(f"--max-{option} (\\d+KB) would allow it", str(refusal.value))[1]
    assert vedette.train(flows, family="bayes", **{f"max_{option}": enough})


def test_a_novelty_detector_gives_up_clusters_to_fit(flows):
    def flash_bytes(**budget):
        return Program(
            vedette.train(flows, benign_only=True, **budget).detector
        ).footprint.flash_bytes

    limit = flash_bytes() - 1
    assert flash_bytes(max_flash=limit) <= limit
    with pytest.raises(VedetteError, match=r"would need .* of flash"):
        flash_bytes(max_flash=100)
