"""A cluster's password and TLS key. They are stored on its nodes, never in the store, which others may read."""

import datetime
import ipaddress
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from ...module_utils._common.files import data_digest
from ...module_utils._common.secrets import Secret

_VALIDITY = datetime.timedelta(days=3650)


@dataclass(frozen=True)
class Credentials:
    # H2O accepts another one only on its command line, which every user can read and which it logs.
    # So this is H2O's published default, and the keystore's mode protects the key.
    KEYSTORE_PASSWORD: ClassVar = "h2oh2o"

    password: Secret
    key: Secret
    issued: str

    @classmethod
    def generate(cls) -> "Credentials":
        key = rsa.generate_private_key(65537, 2048)
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
        yesterday = datetime.date.today() - datetime.timedelta(days=1)  # a host's clock may be behind
        return cls(Secret(secrets.token_hex(16)), Secret(pem.decode()), yesterday.isoformat())

    @classmethod
    def from_dict(cls, data: Mapping[str, str]) -> "Credentials":
        return cls(Secret(data["password"]), Secret(data["key"]), data["issued"])

    def to_dict(self) -> dict[str, str]:
        return {"password": self.password.reveal(), "key": self.key.reveal(), "issued": self.issued}

    def build_certificate(self, addresses: Sequence[str]) -> str:
        """Return a certificate for `addresses`. RSA is deterministic, so it is equal on every node and in every run.

        It has no host names, since H2O's Jetty does not start with more than one.
        """
        subject = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "H2O cluster")])
        start = datetime.datetime.fromisoformat(self.issued)
        serial = int(data_digest([self.key.reveal(), addresses])[:32], 16)
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(item)) for item in addresses])
        builder = x509.CertificateBuilder(subject, subject, self._key.public_key(), serial, start, start + _VALIDITY)
        builder = builder.add_extension(names, critical=False)
        builder = builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()

    def build_keystore(self, certificate: str) -> bytes:
        """Return PKCS #12 with the older algorithms, which every update of Java 8 from 60 on reads."""
        builder = PrivateFormat.PKCS12.encryption_builder().hmac_hash(hashes.SHA1())
        encryption = builder.key_cert_algorithm(pkcs12.PBES.PBESv1SHA1And3KeyTripleDESCBC)
        parsed = x509.load_pem_x509_certificate(certificate.encode())
        return pkcs12.serialize_key_and_certificates(
            b"h2o", self._key, parsed, None, encryption.build(self.KEYSTORE_PASSWORD.encode())
        )

    @cached_property
    def _key(self) -> rsa.RSAPrivateKey:
        return cast(rsa.RSAPrivateKey, serialization.load_pem_private_key(self.key.reveal().encode(), None))
