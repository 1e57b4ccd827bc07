"""The description of an H2O cluster's member: its settings and facts."""

import datetime
import secrets

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def generate_credentials():
    """Return the content of a node's credentials.json."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return {"password": secrets.token_hex(16), "key": key.decode(), "issued": datetime.date.today().isoformat()}


CREDENTIALS = generate_credentials()


def build_member(number=1, **overrides):
    settings = {"cluster": None, "jar": "/opt/h2o.jar", "jar_sha256": "0", "java": "/usr/bin/java", "address": None}
    settings |= {"port": 54321, "heap": "50%", "secure": True, "password": None, "user": "h2o", "users": ["ana"]}
    settings |= {"version": "3.46.0.12", "java_options": [], "options": [], "settings_digest": "settings"}
    facts = {"addresses": [f"192.0.2.{number}", f"10.1.0.{number}"], "memory_mb": 64000, "credentials": None}
    return {**settings, **facts, "new_credentials": CREDENTIALS, **overrides}
