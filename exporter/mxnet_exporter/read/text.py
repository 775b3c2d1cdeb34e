"""Bytes to text, however the file was saved."""

from __future__ import annotations

import codecs


def wide_encoding(head: bytes) -> str | None:
    """The UTF-16 or UTF-32 codec that these first bytes call for, with or without a byte order mark."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0:200:2], head[1:200:2]
    if odd.count(0) > 0.7 * len(odd) and not even.count(0):
        return "utf-16-le"
    if even.count(0) > 0.7 * len(even) and not odd.count(0):
        return "utf-16-be"
    return None


def decode(data: bytes) -> str:
    wide = wide_encoding(data)
    text = data.decode(wide or "utf-8", "replace")
    if not wide and "\ufffd" in text and text.replace("\ufffd", "").isascii():
        text = data.decode("cp1252", "replace")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")
