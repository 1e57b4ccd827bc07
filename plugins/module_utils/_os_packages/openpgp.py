"""Read the fingerprints in an OpenPGP key file (RFC 4880). Minimal hosts have no gpg."""

import base64
import hashlib
import re
from collections.abc import Iterator

_PUBLIC_KEY_TAG = 6
_ARMORED_KEY = re.compile(
    r"\s*-----BEGIN PGP PUBLIC KEY BLOCK-----\s+(?:\w+: .*\s+)*([A-Za-z0-9+/\s]+={0,2})\s+(?:=\S{4}\s+)?"
    r"-----END PGP PUBLIC KEY BLOCK-----\s*"
)


def dearmor(text: str) -> bytes:
    """Return the packets in `text`. Raise ValueError unless it is exactly one armored key block."""
    block = _ARMORED_KEY.fullmatch(text)
    if not block:
        raise ValueError("it is not one armored public key")
    return base64.b64decode(block.group(1))


def list_fingerprints(packets: bytes) -> list[str]:
    """Return the fingerprint of each primary key."""
    return [
        hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body).hexdigest().upper()
        for tag, body in _split_packets(packets)
        if tag == _PUBLIC_KEY_TAG
    ]


def _split_packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        if len(data) < 3 or not data[0] & 0x80:
            raise ValueError("its packets are corrupt")
        if not data[0] & 0x40:  # the old format
            tag, start = data[0] >> 2 & 0x0F, 1 + (1 << (data[0] & 3))
            length = int.from_bytes(data[1:start], "big")
        elif data[1] < 192:
            tag, start, length = data[0] & 0x3F, 2, data[1]
        elif data[1] < 224:
            tag, start, length = data[0] & 0x3F, 3, ((data[1] - 192) << 8) + data[2] + 192
        else:
            tag, start, length = data[0] & 0x3F, 6, int.from_bytes(data[2:6], "big")
        if start + length > len(data) or length > 0xFFFF:
            raise ValueError("its packets are corrupt")
        yield tag, data[start : start + length]
        data = data[start + length :]
