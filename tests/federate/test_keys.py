import pytest

from vedette.cli import run
from vedette.errors import UsageError, VedetteError
from vedette.federate.keys import Address, Keys, initialise
from vedette.federate.proxy import listening_address


def test_keys_are_private_and_a_site_gets_no_one_elses(tmp_path):
    initialise(folder := tmp_path / "keys", ["north", "south"], Address("ids.example.org", 443))
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")])
    north, server = Keys.open(folder / "north", of_server=False), Keys.open(folder, of_server=True)
    assert {path.name for path in north.folder.iterdir()} == {
        "address",
        "authority.crt",
        "private.key",
    }
    assert str(north.address) == "ids.example.org:443"
    assert list(server.site_keys()) == ["north", "south"]
    with pytest.raises(VedetteError, match="is not a site's folder"):
        Keys.open(server.folder, of_server=False)
    north.folder.chmod(0o755)
    north.private_key.chmod(0o644)
    with pytest.raises(VedetteError, match="others can read it"):
        Keys.open(north.folder, of_server=False)


def test_a_site_can_be_added_and_no_key_is_replaced(tmp_path):
    def init(*arguments):
        return run(["federate", "init", str(tmp_path), *arguments])

    assert init("north") == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.key")}
    assert [init("north"), init("../x"), init("server"), init("x", "--address", "a:1")] == [
        1,
        2,
        2,
        1,
    ]
    assert init("east") == 0
    assert all(path.read_bytes() == key for path, key in before.items())
    assert list(Keys.open(tmp_path, of_server=True).site_keys()) == ["east", "north"]


@pytest.mark.parametrize("text", ["", "a:0", "a:99999", "a:x", "a; b:1", "https://a:1", "a:1/b"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(UsageError):
        Address.parse(text)


def test_only_a_server_with_a_public_name_listens_beyond_loopback():
    texts = "localhost:1", "[::1]:1", "ids.example.org", "[2001:db8::1]:1"
    found = [str(listening_address(Address.parse(text))) for text in texts]
    assert found == ["127.0.0.1:1", "[::1]:1", "0.0.0.0:9443", "[::]:1"]


def test_a_damaged_file_is_named(tmp_path):
    initialise(tmp_path, ["north"], None)
    (tmp_path / "server/sites/east.pub").write_text("unknown-kind AAAA")
    with pytest.raises(VedetteError, match=r"east\.pub: is no ECDSA public key"):
        Keys.open(tmp_path, of_server=True).site_keys()
    (tmp_path / "north/authority.crt").write_text("cut short")
    with pytest.raises(VedetteError, match=r"authority\.crt: is damaged"):
        Keys.open(tmp_path / "north", of_server=False)
