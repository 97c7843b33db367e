import json
import lzma
import struct
import subprocess
import sys

import pytest

import vedette
from tests.packets import ACK, BROADCAST, arp, ethernet, icmp, ip
from tests.sources.flows import back, capture, connection, out, scan
from vedette.cli import run

CAMERA, SENSOR, STRANGER, HUB = "10.0.0.5", "10.0.0.6", "10.0.0.77", "10.0.0.2"


def polls(src, every_s, count, *, at=0, dst=HUB, port=502):
    return [
        frame
        for n in range(count)
        for frame in connection(at + n * every_s, src=src, dst=dst, ports=(33_000 + n, port))
    ]


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    frames = sorted(polls(CAMERA, 0.5, 1200) + polls(SENSOR, 15, 40))
    return capture(tmp_path_factory.mktemp("ordinary") / "a.pcap", frames)


@pytest.fixture(scope="module")
def baselines(ordinary):
    vedette.train(ordinary, benign_only=True).save(path := ordinary.with_suffix(".vdt"))
    return vedette.load(path)


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        (polls(CAMERA, 0.4, 300), None),
        (
            polls(SENSOR, 0.5, 300),
            f"for {SENSOR} with local hosts on tcp/502",
        ),  # the camera's usual rate
        (polls(STRANGER, 0.5, 300), None),  # within the shared baseline
        (polls(STRANGER, 0.02, 900), "for any device with local hosts on tcp/502"),
        (polls(STRANGER, 15, 10, dst="93.184.216.34", port=443), None),
        (polls(SENSOR, 15, 10, port=23), f"new for {SENSOR} with local"),
        (polls(SENSOR, 15, 10, dst="93.184.216.34", port=6667), f"new for {SENSOR} with remote"),
        (polls(HUB, 15, 10, dst=SENSOR), f"new for {HUB} with local"),  # it only ever served
        (polls(SENSOR, 15, 1, port=23), None),  # a stray
    ],
    ids=range(9),
)
def test_each_device_is_held_to_its_own_habits(baselines, tmp_path, frames, reason):
    found = list(vedette.detect(capture(tmp_path / "b.pcap", frames), model=baselines))
    assert [reason in str(incident.reasons[0]) for incident in found] == [True] * bool(reason)


def test_baselines_are_learnt_and_used_without_polars_or_the_training_libraries(ordinary):
    program = (
        "import sys, vedette; sys.modules.update(dict.fromkeys(sys.argv[2:]));"
        "model = vedette.train(sys.argv[1], benign_only=True);"
        "sys.exit(len(list(vedette.detect(sys.argv[1], model=model))))"
    )
    absent = "polars", "torch", "lightgbm", "sklearn"
    assert subprocess.run([sys.executable, "-c", program, ordinary, *absent]).returncode == 0


def test_many_devices_fit_a_small_budget_with_the_busiest_kept(tmp_path):
    frames = [f for n in range(60) for f in polls(f"10.0.1.{n}", 1, 21 + n, port=1000 + n % 3)]
    path = capture(tmp_path / "a.pcap", sorted(frames))
    model = vedette.train(path, benign_only=True, max_size="6KB")
    devices = {habit.split()[0] for habit in model.inputs[-1].vocabulary}
    assert model.size_bytes <= 6 * 1024 and "10.0.1.59" in devices and "10.0.1.0" not in devices
    assert not list(vedette.detect(path, model=model))


def test_training_from_folders_holds_out_whole_captures_and_finds_the_class(tmp_path, capsys):
    for n in range(5):
        capture(tmp_path / f"data/normal/{n}.pcap", polls(CAMERA, 1 + n, 60))
        capture(tmp_path / f"data/knock/{n}.pcap", scan(0, range(1, 61), 0.1 * (1 + n)))
    trained = vedette.train(tmp_path / "data", family="tree", report=tmp_path / "report.html")
    assert sorted(trained.training.validation.labels) == [0] * 60 + [1] * 60
    trained.save(model := tmp_path / "m.vdt")
    new = capture(tmp_path / "new.pcap", sorted(polls(SENSOR, 2, 20) + scan(3, range(100, 130))))
    assert [(i.class_name, i.count) for i in vedette.detect(new, model=model)] == [("knock", 30)]
    (rules := tmp_path / "rules.csv").write_text("src_port,label\n55555,knock")
    assert run(["evaluate", str(new), "-m", str(model), "--labels", str(rules), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["rows"], figures["accuracy"]) == (50, 1)


@pytest.mark.parametrize(
    "name", ["blink-cam-01", "blink-cam-02", "lockly-hub-01", "ultraloq-hub-01"]
)
def test_three_days_of_a_real_device_keep_its_other_days_quiet(shared, tmp_path, name):
    data = lzma.decompress((shared / f"captures/benign/fit-iot-2021/{name}.pcap.xz").read_bytes())
    at, (start,) = 24, struct.unpack_from("<I", data, 24)
    while (header := struct.unpack_from("<III", data, at))[0] < start + 3 * 86_400:
        at += 16 + header[2]
    (early := tmp_path / "early.pcap").write_bytes(data[:at])
    (late := tmp_path / "late.pcap").write_bytes(data[:24] + data[at:])
    assert len(list(vedette.detect(late, model=vedette.train(early, benign_only=True)))) <= 1


def test_mqtt_baselines_find_guessing_and_slowite_and_leave_new_sensors_alone(shared):
    folder = shared / "captures/labelled/mqttset"
    model = vedette.train(folder / "benign-5mb-train.pcap.xz", benign_only=True)
    for name, count in {"bruteforce": 1, "slowite": 1, "benign-5mb-test": 0}.items():
        assert len(list(vedette.detect(next(folder.glob(f"{name}.*")), model=model))) == count


def test_modbus_baselines_find_the_compromised_unit_and_nothing_else(shared):
    folder = shared / "captures/labelled/modbus-cset2016"
    known, labels = sorted(folder.glob("send_a_fake_command*"))
    model = vedette.train(known, labels=labels, benign_only=True)
    for name in ("characterization", "moving_two_files"):
        found = vedette.detect(next(folder.glob(f"{name}*.xz")), model=model)
        assert [incident.src_ip for incident in found] == ["192.168.1.101"]
    assert not list(vedette.detect(known, model=model))


@pytest.mark.parametrize("home", ["10.0.0.", "198.51.100.", "2001:db8:1::"])
def test_a_new_way_in_is_found_whatever_the_address_plan(tmp_path, home):
    away = "2001:db8:99::" if ":" in home else "203.0.113."
    usual = polls(home + "5", 5, 100, dst=away + "9", port=443)
    model = vedette.train(capture(tmp_path / "a.pcap", usual), benign_only=True)
    attack = capture(tmp_path / "b.pcap", polls(away + "66", 20, 10, dst=home + "5", port=23))
    (incident,) = vedette.detect(attack, model=model)
    assert f"new for {home}5 as a server" in str(incident.reasons[0])


def mac_of(device):
    return "02:00:00:00:00:" + device.rpartition(".")[2].zfill(2)


def joins(device, address, at=0, *, reply=False):
    claim = arp(address, HUB, reply=reply, sender_mac=mac_of(device))
    return [(at, ethernet(claim, src=mac_of(device), dst=BROADCAST))]


def films(address, at=1):
    return polls(address, 0.5, 100, at=at, port=554)


def measures(address, at=1):
    return polls(address, 5, 30, at=at)


@pytest.fixture(scope="module")
def with_macs(tmp_path_factory):
    frames = joins(CAMERA, CAMERA) + joins(SENSOR, SENSOR) + films(CAMERA) + measures(SENSOR)
    path = capture(tmp_path_factory.mktemp("leases") / "a.pcap", sorted(frames))
    vedette.train(path, benign_only=True).save(path.with_suffix(".vdt"))
    return vedette.load(path.with_suffix(".vdt"))


SWAP = joins(CAMERA, SENSOR, 200) + joins(SENSOR, CAMERA, 200)
LEASES = {
    "two swap": (films(CAMERA) + SWAP + films(SENSOR, 201) + measures(CAMERA, 201), []),
    "and swap back": (SWAP + joins(CAMERA, CAMERA, 300) + films(CAMERA, 301), []),
    "a guest gets the lease": (joins(STRANGER, SENSOR) + films(SENSOR), []),
    "a device moves and misbehaves": (joins(SENSOR, STRANGER) + films(STRANGER), [STRANGER]),
    "a swap excuses nothing": (SWAP + films(CAMERA, 201), [CAMERA]),
    "nor does a later one": (films(SENSOR) + SWAP, [SENSOR]),
    "a spoofer moves nobody": (joins(CAMERA, SENSOR, reply=True) + films(SENSOR), [SENSOR]),
}


@pytest.mark.parametrize(("frames", "blamed"), LEASES.values(), ids=LEASES)
def test_a_baseline_follows_its_device_to_another_address(with_macs, tmp_path, frames, blamed):
    found = vedette.detect(capture(tmp_path / "b.pcap", sorted(frames)), model=with_macs)
    assert [incident.src_ip for incident in found] == blamed


def test_an_attack_during_training_is_not_learnt_unless_labels_say_so(tmp_path, caplog):
    attack = scan(300, range(1, 500), src=SENSOR, dst=CAMERA)
    path = capture(tmp_path / "a.pcap", sorted(polls(SENSOR, 15, 80) + attack))
    found = vedette.detect(path, model=vedette.train(path, benign_only=True))
    assert [(incident.src_ip, incident.count) for incident in found] == [(SENSOR, 499)]
    assert f"Leaving out {SENSOR} around 2023-11-14 22:18:20 UTC: port scan" in caplog.text
    (rules := tmp_path / "rules.csv").write_text(f"src_ip,label\n{SENSOR},benign")
    assert not list(vedette.detect(path, model=vedette.train(path, labels=rules, benign_only=True)))


def test_a_slow_beacon_is_an_incident(baselines, tmp_path):
    beacon = capture(tmp_path / "b.pcap", polls(SENSOR, 240, 10, dst="203.0.113.9", port=4444))
    assert len(list(vedette.detect(beacon, model=baselines))) == 1


def test_a_download_is_no_anomaly_and_an_upload_excuses_no_flood_of_pings(tmp_path):
    def transfer(way):
        ends = {"src": CAMERA, "dst": "203.0.113.9"}
        pair = [way(ACK, bytes(1400), **ends), (back if way is out else out)(**ends)]
        return [(900 + n / 2000, pair[n % 2]) for n in range(6000)]

    usual = polls(CAMERA, 5, 100, dst="203.0.113.9", port=80)
    quiet = vedette.train(capture(tmp_path / "a.pcap", usual), benign_only=True)
    assert not list(vedette.detect(capture(tmp_path / "b.pcap", transfer(back)), model=quiet))
    busy = vedette.train(capture(tmp_path / "a.pcap", usual + transfer(out)), benign_only=True)
    pings = [(n / 500, ethernet(ip(SENSOR, HUB, icmp(payload=bytes(1000))))) for n in range(2500)]
    assert len(list(vedette.detect(capture(tmp_path / "b.pcap", pings), model=busy))) == 1


def test_a_signal_ends_learning_from_a_pipe_and_the_model_is_saved(ordinary, tmp_path):
    command = [sys.executable, "-m", "vedette", "train", "-", "--benign-only", "-o", "m.vdt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tmp_path) as child:
        child.stdin.write(ordinary.read_bytes())  # far more than a pipe holds
        child.stdin.flush()
        child.terminate()
        assert child.wait() == 0
    assert vedette.load(tmp_path / "m.vdt").classes == ("benign", "anomaly")
