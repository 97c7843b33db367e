"""A federation's keys: a folder for the server, and one to hand to each site."""

import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_public_key,
)

from vedette.errors import UsageError, VedetteError
from vedette.federate.certificates import certify, new_key
from vedette.federate.children import LOOPBACK

SERVER = "server"
_DEFAULT_PORT = 9443
_SITE_NAME = re.compile(r"\w[\w.-]{0,63}")
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_PRIVATE_FOLDER, _PRIVATE_FILE, _READ_BY_OTHERS = 0o700, 0o600, 0o044


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        try:
            parts = urlsplit("//" + text.strip())
            host, port = parts.hostname or "", _DEFAULT_PORT if parts.port is None else parts.port
            is_host = _HOST_NAME.fullmatch(host) or ipaddress.ip_address(host)
            if is_host and port and not parts.path:
                return cls(host, port)
        except ValueError:
            pass
        raise UsageError(f"{text!r} is not an address; write it like ids.example.org:9443")

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(LOOPBACK if self.host == "localhost" else self.host)
        except ValueError:
            return None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Keys:
    """The files of one party. Only the server has `certificate`, `sites` and `checkpoint`."""

    folder: Path

    authority = property(lambda self: self.folder / "authority.crt")
    certificate = property(lambda self: self.folder / "server.crt")
    private_key = property(lambda self: self.folder / "private.key")
    address_file = property(lambda self: self.folder / "address")
    sites = property(lambda self: self.folder / "sites")
    checkpoint = property(lambda self: self.folder / "checkpoint")

    @classmethod
    def open(cls, folder: Path, *, of_server: bool) -> Keys:
        keys = cls(folder.resolve())
        if of_server and (keys.folder / SERVER).is_dir():
            keys = cls(keys.folder / SERVER)
        files = keys.authority, keys.private_key, keys.address_file
        if not all(path.is_file() for path in files) or keys.certificate.exists() != of_server:
            party = "the server's" if of_server else "a site's"
            raise VedetteError(f"{folder}: is not {party} folder from `vedette federate init`")
        if keys.private_key.stat().st_mode & keys.folder.stat().st_mode & _READ_BY_OTHERS:
            raise VedetteError(f"{keys.private_key}: others can read it; run chmod 600 on it")
        try:
            x509.load_pem_x509_certificate(keys.authority.read_bytes())
        except ValueError:
            raise VedetteError(f"{keys.authority}: is damaged; copy it again") from None
        return keys

    @property
    def address(self) -> Address:
        return Address.parse(self.address_file.read_text(errors="replace"))

    def site_keys(self) -> dict[str, bytes]:
        """Each site's public key, as Flower takes it."""
        found: dict[str, bytes] = {}
        for path in sorted(self.sites.glob("*.pub")):
            try:
                key = load_ssh_public_key(path.read_bytes())
            except ValueError, UnsupportedAlgorithm:
                key = None
            if not isinstance(key, ec.EllipticCurvePublicKey):
                raise VedetteError(f"{path}: is no ECDSA public key in OpenSSH's format")
            pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
            if pem in found.values():
                raise VedetteError(f"{path}: another site has the same key")
            found[path.stem] = pem
        if not found:
            raise VedetteError(f"{self.sites}: has no site's public key")
        return found


def initialise(folder: Path, sites: Sequence[str], address: Address | None) -> None:
    """In a folder that has a server already, it adds the sites. No key is ever replaced."""
    server = Keys(folder / SERVER)
    for name in sites:
        if not _SITE_NAME.fullmatch(name) or name.casefold() == SERVER:
            raise UsageError(f"{name!r} cannot name a site; use letters, digits, dots and dashes")
        is_known = (folder / name).exists() or (server.sites / f"{name}.pub").exists()
        if is_known or sites.count(name) > 1:
            raise VedetteError(f"{folder}: has a site {name} already")
    if not server.folder.exists():
        folder.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        _make_server(server, address or Address(LOOPBACK, _DEFAULT_PORT))
    elif address not in (None, Keys.open(folder, of_server=True).address):
        raise VedetteError(f"{folder}: its certificate is for {server.address}; use a new folder")
    for name in sites:
        site, key = Keys(folder / name), new_key()
        site.folder.mkdir(_PRIVATE_FOLDER)
        write_private(
            site.private_key, key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        )
        write_private(site.authority, server.authority.read_bytes())
        write_private(site.address_file, server.address_file.read_bytes())
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        write_private(server.sites / f"{name}.pub", public + b"\n")


def write_private(path: Path, content: bytes) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, _PRIVATE_FILE)) as file:
        file.write(content)


def _make_server(keys: Keys, address: Address) -> None:
    key = new_key()
    authority, own = certify(key, address.host, address.ip)
    keys.folder.mkdir(_PRIVATE_FOLDER)
    keys.sites.mkdir(_PRIVATE_FOLDER)
    write_private(
        keys.private_key, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    write_private(keys.authority, authority)
    write_private(keys.certificate, own)
    write_private(keys.address_file, f"{address}\n".encode())
