"""Takes credentials out of text that we keep."""

import re

_NAME = (
    r"pass(?:word|wd|phrase)|pwd|secret|token|signature|(?<![a-z])(?:sig|pass(?!:))|credentials?|authorization|cookie"
)
_KEY = r"(?:api|access|account|private|secret)[_-]?key(?:[_-]?id)?|(?<=[?&])(?:key|auth)"
_SECRETS = re.compile(
    r"(://[^\s/:@]*:)(?!\d+/)\S+(?=@)"  # up to the last @, since people paste passwords that hold one
    r"|(://)[^\s/:@]+(?=@)"
    rf"""|((?:{_NAME}|{_KEY})["']? ?[=:] ?)(?:(?:bearer|basic) )?[^\s"'&]+"""
    rf"|(--(?:\w+-)*(?:{_NAME}|{_KEY})(?: |', '))[^\s']+"
    r"|(\b(?:bearer|basic) )[\w.~+/=-]{12,}"
    r"|\b(?:A[KS]IA[A-Z0-9]{16}|gh[pousr]_\w{20,}|hf_[a-z0-9]{30,}|eyJ[\w-]+\.eyJ[\w.-]+)",
    re.IGNORECASE,
)
_QUOTED = re.compile(rf"""((?:{_NAME}|{_KEY})["']? ?[=:] ?(["']))(?:(?!\2).)+""", re.IGNORECASE)


def masked(text: str) -> str:
    return _SECRETS.sub(lambda found: "".join(filter(None, found.groups())) + "***", _QUOTED.sub(r"\1***", text))


def label(text: object, most_bytes: int = 64) -> str:
    return masked(str(text)[:4096]).encode(errors="replace")[:most_bytes].decode(errors="ignore")
