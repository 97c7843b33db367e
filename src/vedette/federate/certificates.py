"""The TLS certificates by which sites know their server."""

import datetime
from ipaddress import IPv4Address, IPv6Address, ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from vedette.federate.children import LOOPBACK

_LIFETIME = datetime.timedelta(days=5 * 365)
_KEY_USES = """digital_signature content_commitment key_encipherment data_encipherment key_agreement
    key_cert_sign crl_sign encipher_only decipher_only"""


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def certify(
    key: ec.EllipticCurvePrivateKey, host: str, ip: IPv4Address | IPv6Address | None
) -> tuple[bytes, bytes]:
    """The certificates, in PEM, of a new authority and of the server that has `key`.

    The authority's own key is thrown away, so it can never vouch for another server.
    """
    signer = new_key()
    now = datetime.datetime.now(datetime.UTC)

    def certificate(
        name: str, subject: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=Vedette federation"),
            x509.Name.from_rfc4514_string(f"CN=Vedette {name}"),
            subject.public_key(),
            x509.random_serial_number(),
            (now - datetime.timedelta(days=1)).replace(tzinfo=None),
            (now + _LIFETIME).replace(tzinfo=None),
        )
        builder = builder.add_extension(x509.BasicConstraints(subject is signer, None), True)
        for extension in extensions:
            builder = builder.add_extension(extension, False)
        return builder.sign(signer, hashes.SHA384()).public_bytes(Encoding.PEM)

    hosts = {x509.IPAddress(each) for each in (ip, ip_address(LOOPBACK)) if each}
    names = [] if str(ip) == host else [x509.DNSName(host)]
    only_signs = x509.KeyUsage(**{use: use == "key_cert_sign" for use in _KEY_USES.split()})
    authority = certificate(
        "federation",
        signer,
        only_signs,
        x509.SubjectKeyIdentifier.from_public_key(signer.public_key()),
    )
    own = certificate(
        "server",
        key,
        x509.SubjectAlternativeName([*names, *hosts]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    )
    return authority, own
