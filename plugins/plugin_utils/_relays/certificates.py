"""Self-signed certificates. Clients pin each one, so there is no CA whose key could sign another."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from ...module_utils._common.secrets import Secret
from ...module_utils._relays.configuration import TLS_NAME

_VALIDITY = datetime.timedelta(days=3650)
_RENEWAL_MARGIN = datetime.timedelta(days=365)


def generate_certificate(address: str) -> tuple[str, Secret]:
    """Return a certificate for `address`, and its new key."""
    key = ec.generate_private_key(ec.SECP256R1())
    public_key, serial = key.public_key(), x509.random_serial_number()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"gpufleet {serial:x}")])
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)  # a host's clock may be behind
    certificate = (
        x509.CertificateBuilder(subject, subject, public_key, serial, start, start + _VALIDITY)
        .add_extension(_build_names(address), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public_key), critical=False)
        .sign(key, hashes.SHA256())
    )
    key_text = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    return certificate.public_bytes(Encoding.PEM).decode(), Secret(key_text)


def is_certificate_current(text: str, address: str) -> bool:
    """Return whether `text` is a certificate for `address` that does not expire soon."""
    try:
        certificate = x509.load_pem_x509_certificate(text.encode())
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound):
        return False
    remaining = certificate.not_valid_after_utc - datetime.datetime.now(datetime.UTC)
    return names == _build_names(address) and remaining > _RENEWAL_MARGIN


def _build_names(address: str) -> x509.SubjectAlternativeName:
    try:
        name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        name = x509.DNSName(address)
    return x509.SubjectAlternativeName([name, x509.DNSName(TLS_NAME)])
