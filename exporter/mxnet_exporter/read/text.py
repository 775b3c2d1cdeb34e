"""Bytes to text, however the file was saved."""

import re
from typing import Union

_ENCODINGS = ["utf_8", "cp1252", "latin_1", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_SAMPLE_BYTES = 2_000_000  # each encoding that is tried decodes all of it


def encoding_of(data: bytes) -> str:
    """Profiles and settings are nearly all ASCII, so of the encodings that fit, the one that gives most of it."""
    from charset_normalizer import from_bytes  # the watched process seldom reads a file

    whole_characters = data + bytes(-len(data) % 4)
    fitting = from_bytes(whole_characters, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    return min(fitting, key=lambda match: _foreign_share(str(match)[:100_000])).encoding


def _foreign_share(text: str) -> float:
    return len(re.sub(r"[\t-\r -~]+", "", text)) / max(len(text), 1)


def decode(data: Union[bytes, bytearray]) -> str:
    whole_lines = data.rfind(b"\n", 0, _SAMPLE_BYTES) + 1 if len(data) > _SAMPLE_BYTES else 0
    text = data.decode(encoding_of(bytes(data[: whole_lines or _SAMPLE_BYTES])), "replace")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")
