"""Byte counts as the terminal shows them."""

_UNITS = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3}


def format_size(*byte_counts: int) -> str:
    """Return `954 B` or `1.2 GB`. A part and its total share the total's unit: `0.4 of 510.0 MB`."""
    for unit, factor in _UNITS.items():
        if round(max(byte_counts) / factor * 1000, 1) >= 1000:  # 999,960 bytes would round to 1000.0 kB
            return f"{' of '.join(f'{count / factor:.1f}' for count in byte_counts)} {unit}"
    return f"{' of '.join(map(str, byte_counts))} B"
