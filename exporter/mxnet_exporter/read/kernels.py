"""Short names for GPU kernels, whose own run to hundreds of characters."""

from __future__ import annotations

import re
from collections import defaultdict

from ..model.records import Kernel

_LONGEST_NAME = 2000
_MOST_SUBJECTS, _MOST_WORDS = 3, 6
_COMMONPLACE = frozenset(
    "mxnet op mxnet_op mshadow mshadow_op expr sv cuda gpu std detail anonymous namespace op_with_req OpReqType saveto "  # noqa: SIM905
    "Tensor Plan Shape void const unsigned char int long bool float double half half_t __half true false".split()
)
_IS_A_NAME = re.compile(r"(?![nT]?\d)\w{3,}")
_MANGLED_WORD = re.compile(r"L[a-z](n?\d+)E|[ST][0-9A-Z]*_|(\d{1,4})")  # a number, a back reference, or a name's length


def named(kernels: list[Kernel]) -> list[Kernel]:
    """Gives each its share, its function, and a label that no other kernel has. The slowest comes first."""
    kernels = sorted(kernels, key=lambda kernel: -kernel.total_seconds)
    alike: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for kernel in kernels:
        kernel.function = _function_of(kernel.name[:_LONGEST_NAME])
        alike[kernel.function][kernel.name] = _words_of(kernel.name[:_LONGEST_NAME])
    labels = {name: label for function, words in alike.items() for name, label in _labels(function, words).items()}
    total = sum(kernel.total_seconds for kernel in kernels)
    for kernel in kernels:
        kernel.label, kernel.share = labels[kernel.name], kernel.total_seconds / total if total else None
    return kernels


def _labels(function: str, words: dict[str, list[str]]) -> dict[str, str]:
    """One template often launches many operators, so its arguments say what a kernel does."""
    common, path = set.intersection(*map(set, words.values())), function.split("::")
    short = "::".join([*(part for part in path[:-1] if part not in _COMMONPLACE), path[-1]])
    short = short if path[0] in _COMMONPLACE else function
    labels, taken = {}, set()
    for number, (name, own) in enumerate(words.items(), 1):
        arguments = own if name.startswith("_Z") else _words_of(_template_arguments(name))
        subjects = [word for word in arguments if word not in (*_COMMONPLACE, *path) and _IS_A_NAME.fullmatch(word)]
        differences = (word for word in own if word not in common and word not in path)
        told = list(dict.fromkeys([*list(dict.fromkeys(subjects))[:_MOST_SUBJECTS], *differences]))[:_MOST_WORDS]
        label = f"{short}<{', '.join(told)}>" if told else short
        labels[name] = f"{label} #{number}" if label in taken else label
        taken.add(label)
    return labels


def _template_arguments(name: str) -> str:
    """With what follows them, unless that is plainly the list of parameters."""
    found = re.match(r"[^<(]*<(.*)", name[:_LONGEST_NAME].replace("(anonymous namespace)", "").replace("<unnamed>", ""))
    return found[1].partition(">(")[0] if found else ""


def _function_of(name: str) -> str:
    """`_ZN5cudnn6detail4convIf…` and `void cudnn::detail::conv<float>(…)` as `cudnn::detail::conv`."""
    prefix = re.match(r"_ZN?", name)
    if not prefix:
        return re.split(r"(?<=\w)[<(]", re.sub(r"^void ", "", name))[0]
    parts, position = [], prefix.end()
    while length := re.match(r"\d{1,4}", name[position:]):
        position += length.end() + int(length[0])
        parts.append(name[position - int(length[0]) : position])
    return "::".join(parts) or name


def _words_of(name: str) -> list[str]:
    """Its identifiers and numbers."""
    if not name.startswith("_Z"):
        return re.findall(r"\w+", name)
    words: list[str] = []
    position = 0
    while token := _MANGLED_WORD.search(name, position):
        position = token.end() + int(token[2] or 0)
        words += filter(None, [token[1] or name[token.end() : position]])
    return words
