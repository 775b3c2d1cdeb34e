"""Reads a small YAML file of keys, keeping each key's line for error messages."""

import itertools
import textwrap
from typing import Any, Dict, Tuple

from .errors import InputError
from .read.text import decode

_LIMIT_BYTES = 256_000
_MOST_VALUES = 5000  # aliases multiply them
_TYPOGRAPHY = str.maketrans({"\u00a0": " ", "\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'"})


def read_mapping(path: str) -> Dict[str, Tuple[int, Any]]:
    """Values are text as written (`off` stays "off"), None, lists of text, or mappings like this one."""
    import yaml  # most runs have no file, and the import takes 20 ms

    seen = itertools.count(1)

    def convert(node: Any, depth: int) -> Any:
        place = f"{path}, line {node.start_mark.line + 1}"
        if next(seen) > _MOST_VALUES:
            raise InputError(f"{place}: over {_MOST_VALUES:,} values, with aliases expanded. Write 'key: value'.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if depth > 2:
            raise InputError(f"{place}: this is nested too deeply. Write 'key: value'.")
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, 3) for item in node.value]
        mapping: Dict[str, Tuple[int, Any]] = {}
        for key, value in node.value:
            name, line = str(convert(key, 3)), key.start_mark.line + 1
            if name in mapping:
                raise InputError(f"{path}, line {line}: '{name}' is also on line {mapping[name][0]}. Keep one.")
            mapping[name] = (line, convert(value, depth + 1))
        return mapping

    try:
        with open(path, "rb") as file:
            data = file.read(_LIMIT_BYTES + 1)
        if len(data) > _LIMIT_BYTES:
            raise InputError(f"{path}: over {_LIMIT_BYTES // 1000} kB, so this is not a settings file.")
        text = textwrap.dedent(decode(data).translate(_TYPOGRAPHY).expandtabs(2))
        roots = [root for root in yaml.compose_all(text, yaml.SafeLoader) if root.value]
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or "it is not plain text"
        raise InputError(f"{place}: not valid YAML ({problem}). Write one 'key: value' a line.") from None
    if not roots:
        return {}
    if len(roots) > 1 or not isinstance(roots[0], yaml.MappingNode):
        line = roots[-1].start_mark.line + 1
        raise InputError(f"{path}, line {line}: expected one list of 'key: value' lines, such as 'port: 10042'.")
    result: Dict[str, Tuple[int, Any]] = convert(roots[0], 0)
    return result
