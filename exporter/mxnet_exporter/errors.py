"""The one error that users are meant to see."""

import difflib
from typing import Iterable


class InputError(ValueError):
    """A setting or a file is wrong. The message names the place and the fix."""

    def __str__(self) -> str:
        return printable(super().__str__())


def printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return text if text.isprintable() else "".join(sign if sign.isprintable() else "?" for sign in text)


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the closest valid word, or all of them."""
    choices = list(valid)
    close = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5)
    return f"Did you mean '{close[0]}'?" if close else f"Use one of: {', '.join(choices)}."
