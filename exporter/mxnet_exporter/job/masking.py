"""Takes credentials out of text that we keep. JSON of MXNet's own passes through here, and must stay valid."""

import re

_HEADER = r"authorization|cookie"
_NAME = (  # its first two letters come first, for speed
    r"(?=a[cpu]|c[or]|p[arw]|s[ei]|to|_k|ke)"
    rf"(?:{_HEADER}|(?:pass(?:word|wd|phrase)|secret)(?:_\w{{1,20}})?|pwd|token|signature|credentials?"
    r"|(?<![a-z])(?:sig|pass(?!:))|(?:api|access|account|private|secret)[ _-]?key(?:[_-]?id)?"
    r"|(?-i:_KEY)|(?<=[?&])(?:key|auth))"
)
_IS = r"""\\?["']? ?[=:] {0,40}"""
# In each, the first group stays.
_FORMS = (
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\s\S]+",
    rf"""((?:{_NAME}{_IS}|{_NAME}', (?=[bu]?'))[bu]?(\\?["']))(?:(?!\2).)+""",  # quoted, also as the next in a list
    rf"""((?:{_HEADER}){_IS})(?![bu]?\\?["'])[^\s"'][^\n"']*""",
    rf"""({_NAME}{_IS})(?![bu]?\\?["'])(?:(?:bearer|basic) )?(?:[^\s"'&]|&(?![\w-]+=))+""",
    rf"(--[\w-]{{0,40}}?{_NAME} |<{_NAME}>)(?:(?!</)[^\s'])+",
    r"((?:(?<!\w)-u|--user)(?: |=|', ')[^\s:']{1,80}:)[^\s']+",
    r"(\bmysql\w{0,8}\b.{0,200}?[ ']-p|\bsshpass(?: |', ')-p(?: |', ')?)[^\s',]+",
    r"(://[^\s/:@]{0,200}:)(?!\d+/)\S+(?=@)",  # up to the last @, since people paste passwords that hold one
    r"(://|nonnumeric port: '|\w:(?=[^\s/:@]{1,200}@(?:tcp|unix)\())[^\s/:@]+(?=@)",
    r"(hooks\.slack\.com/|\b(?:bearer|basic) )[\w.~+/=-]{12,}",
    r"()\b(?:A[KS]IA[A-Z0-9]{16}|(?:gh[pousr]|github_pat)_\w{20,}|hf_[a-z0-9]{30,}|(?:glpat|sk|xox[a-z])-[\w-]{20,})",
    r"()\beyJ[\w-]+\.eyJ[\w.-]+",
)
_SECRETS = [re.compile(form, re.IGNORECASE) for form in _FORMS]


def masked(text: str) -> str:
    for secret in _SECRETS:
        text = secret.sub(r"\1***", text)
    return text


def label(text: object, most_bytes: int = 64) -> str:
    return masked(str(text)[:4096]).encode(errors="replace")[:most_bytes].decode(errors="ignore")
