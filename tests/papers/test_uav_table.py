import numpy as np

from vedette.papers import protocol, reproduce
from vedette.papers.uav_table import attack_flights


def test_the_table_built_from_the_logs_is_the_published_one(shared):
    folder = shared / "uav/attack-dataset"
    published, rebuilt = (
        protocol.read_as_published(attack_flights(folder, tables)[1:], "")
        for tables in (
            protocol.known_tables(folder / "spoofing") + protocol.known_tables(folder / "jamming"),
            [],
        )
    )
    assert {entry.name for entry in rebuilt.inputs} == {entry.name for entry in published.inputs}
    np.testing.assert_allclose(
        rebuilt.features_for(published.inputs), published.features, 1e-5, 1e-6
    )
    assert np.bincount(rebuilt.labels).tolist() == [3124, 498]


def test_kd_ids_has_a_small_model_and_the_flight_wise_figure(shared):
    (section,) = reproduce("kd-ids", shared / "uav/attack-dataset", epochs=3, seed=0)
    assert section.notes[0].startswith("10,067 rows") and "NOT COMP" not in str(section.notes)
    own, *flight_wise = section.rows[3:]
    assert float(own["Model"].split()[1]) <= 16 and own["Accuracy"] > 99
    assert [row["Model"].endswith("flight-wise") for row in flight_wise] == [True] * 3
