"""Every setting, defined once: argument, flag, environment variable and YAML key."""

import math
import os
import re
from typing import Any, Callable, Dict, Mapping, NamedTuple, Optional, Union
from urllib.parse import urlsplit

from .credentials import without_credentials
from .errors import InputError, nearest
from .log import logger

ENV_PREFIX = "MXNET_EXPORTER_"
OFF = "off"
_USUAL_OVERHEAD = 0.01
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
TIME_UNITS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_SIZE_UNITS = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "mi": 2**20, "gi": 2**30, "mib": 2**20, "gib": 2**30}


def _boolean(text: str) -> bool:
    if text.lower() not in _TRUE + _FALSE:
        raise ValueError(nearest(text, ("true", "false")))
    return text.lower() in _TRUE


def _choice(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(nearest(text, choices))
        return text.lower()

    return parse


def quantity(low: float, high: float, wanted: str, units: Mapping[str, float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        match = re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?)\s*([a-z%]*)", text.lower())
        try:
            value = float(match[1]) * {"": 1, **units}[match[2]] if match else math.nan
        except (KeyError, ValueError):
            value = math.nan
        if not low <= value <= high:
            raise ValueError(f"Use {wanted}.")
        return value

    return parse


def _seconds(low: float, high: float) -> Callable[[str], float]:
    return quantity(low, high, f"{low:g} to {high:.0f} seconds. The units ms, s, m, h and d may be given", TIME_UNITS)


def _overhead(text: str) -> Union[float, str]:
    if text.lower() in (OFF, "false", "no"):  # YAML reads off as false
        return OFF
    return quantity(0.001, 0.5, "0.1% to 50%, a share such as 0.01, or off", {"%": 0.01})(text)


def _whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or not low <= int(text) <= high:
            raise ValueError(f"Use a whole number from {low} to {high}.")
        return int(text)

    return parse


def _rank(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", text):
        raise ValueError("Use up to 63 letters, digits, dots, dashes and underscores.")
    return text


def _url(text: str) -> str:
    url = text if "://" in text else f"http://{text}"
    parts = urlsplit(without_credentials(url))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("Use an address such as http://pushgateway:9091.")
    return url.rstrip("/")


def _host(text: str) -> str:
    if text.count(":") == 1 or "/" in text:
        raise ValueError("Give the address alone, such as 0.0.0.0; the port is a setting of its own.")
    return text


def _path(text: str) -> str:
    if text.lower() in ("true", "false"):
        raise ValueError("Give a path, or leave the setting out.")
    return os.path.abspath(os.path.expanduser(text))  # the script may change directory later


class Field(NamedTuple):
    default: Any
    parse: Callable[[str], Any]
    help: str


def _setting(default: Any, parse: Callable[[str], Any], help_text: str) -> Any:
    return Field(default, parse, help_text)


class Settings:
    """Not a dataclass, which Python 3.6 lacks."""

    enabled: bool = _setting(True, _boolean, "False turns everything off.")
    config: Optional[str] = _setting(None, _path, "A YAML file with any of the other settings.")
    host: str = _setting("127.0.0.1", _host, "The address to listen on.")
    port: int = _setting(10042, _whole(0, 65535), "The port, plus the local rank. 0 picks a free one.")
    web_config: Optional[str] = _setting(None, _path, "A Prometheus web configuration file, for TLS.")
    rank: Optional[str] = _setting(
        None, _rank, "The rank label. Unset: a distributed kvstore's, else the launcher's, else 0."
    )
    mode: str = _setting(
        "auto",
        _choice("auto", "full", "light", "profiler"),
        "auto uses the timer. full keeps and times every call, light only totals, and profiler uses MXNet's own.",
    )
    max_overhead: Union[float, str, None] = _setting(
        None,
        _overhead,
        "The share of a GPU's time that timing its calls may cost, or off. Unset: 0.01, or off with mode=full.",
    )
    trace_budget: float = _setting(
        0.01,
        quantity(0, 1, "a share from 0 to 1, or a percentage such as 2%", {"%": 0.01}),
        "The share of one core that the traces of MXNet's profiler may use.",
    )
    interval: float = _setting(1.0, _seconds(0.05, 10), "The longest that a window may last, in seconds.")
    slowdown_factor: float = _setting(
        10.0,
        quantity(3, 1000, "a number from 3 to 1000", {"x": 1}),
        "The slowdown of an operator that must be caught. A verdict needs 65% of it.",
    )
    baseline_hold: float = _setting(
        21600.0, _seconds(1, 365 * 86400), "Seconds until a lasting slowdown becomes the new normal."
    )
    layers: str = _setting(
        "auto",
        _choice("auto", "exact", "request", "off"),
        "off keeps no layers. Every other value keeps them up to date.",
    )
    max_names: int = _setting(
        500, _whole(1, 10000), "How many operator or range names are kept apart. Further ones count as (other)."
    )
    c_api: bool = _setting(False, _boolean, "Also export C API calls. It implies mode=profiler.")
    user_ranges: bool = _setting(False, _boolean, "Also export the script's profiler tasks and counters.")
    spool: Optional[str] = _setting(None, _path, "Write to this directory for a sidecar, and serve nothing.")
    spool_limit: float = _setting(
        64e6, quantity(1e5, 1e12, "100kB or more, as in 64MB", _SIZE_UNITS), "Bytes one process may spool."
    )
    pushgateway: Optional[str] = _setting(None, _url, "Push to this Pushgateway, on a period and at exit.")
    push_job: str = _setting("mxnet", str, "The job label of pushed metrics.")
    push_interval: float = _setting(15.0, _seconds(0.1, 3600), "Seconds between pushes.")
    push_timeout: float = _setting(2.0, _seconds(0.1, 60), "Seconds that the last push may hold up exit.")
    report: Optional[str] = _setting(None, _path, "Write a report here at exit: .html, .json or text.")
    linger: Optional[float] = _setting(
        None, _seconds(0, 3600), "Seconds to wait for a last scrape at exit. Unset: 0, or 20 in a sidecar."
    )

    def __init__(self, **values: Any) -> None:
        vars(self).update({name: field.default for name, field in FIELDS.items()}, **values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and vars(self) == vars(other)

    @property
    def uses_profiler(self) -> bool:
        """By the user's choice, and so with bulking off."""
        return self.mode == "profiler" or self.c_api

    def for_a_job(self) -> Dict[str, Any]:
        """They go onto its tape. An allowance of None has every call on a GPU timed, whatever that costs."""
        usual = _USUAL_OVERHEAD if self.max_overhead is None and self.mode != "full" else None
        allowance = self.max_overhead if isinstance(self.max_overhead, float) else usual
        own = {name: value for name, value in vars(self).items() if name not in SERVING}
        return {**own, "uses_profiler": self.uses_profiler, "allowance": allowance}


FIELDS: Dict[str, Field] = {name: field for name, field in vars(Settings).items() if isinstance(field, Field)}
# Those that matter where the metrics are served, which may be another process than the one that is watched.
SERVING = (
    *("spool", "config", "host", "port", "web_config", "linger", "report"),
    *("pushgateway", "push_job", "push_interval", "push_timeout"),
)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parse(name: str, value: object, place: str) -> object:
    if name not in FIELDS:
        fix = "Settings go at the top level." if isinstance(value, dict) else nearest(name, FIELDS)
        raise InputError(f"{place}: there is no setting '{name}'. {fix}")
    text = str(value).strip()
    try:
        if not text or isinstance(value, (list, dict, tuple)):
            raise ValueError("Give it one plain value.")
        return FIELDS[name].parse(text)
    except ValueError as error:
        shown = without_credentials(text) if name == "pushgateway" else text
        raise InputError(f"{place}: '{shown[:80]}' is not a valid {name}. {error}") from None


def _from_environment(environ: Mapping[str, str]) -> Dict[str, object]:
    values = {}
    for variable, text in environ.items():
        name = variable[len(ENV_PREFIX) :].lower()
        # Kubernetes sets such variables in every pod when a Service is named mxnet-exporter.
        injected = text.startswith("tcp://") or re.search(r"(^|_)(service_|port_\d)", name)
        if not variable.startswith(ENV_PREFIX) or not text or injected:
            continue
        if name in FIELDS:
            values[name] = _parse(name, text, variable)
        else:
            logger.warning("%s is ignored: there is no such setting. %s", variable, nearest(name, FIELDS))
    return values


def _from_file(path: str) -> Dict[str, object]:
    from .yaml_file import read_mapping  # a job under `watch` may load this module, and has no YAML

    values = {}
    for key, (line, value) in read_mapping(path).items():
        name = key.lower().replace("-", "_")
        if name == "config":
            raise InputError(f"{path}, line {line}: a file cannot name another one. Remove 'config'.")
        if value is not None or name not in FIELDS:
            values[name] = _parse(name, value, f"{path}, line {line}")
    return values


def load(
    arguments: Mapping[str, object],
    environ: Mapping[str, str] = os.environ,
    *,
    flags: bool = False,
    usual: Optional[Mapping[str, object]] = None,
) -> Settings:
    """Arguments win over the environment, that over the file, and that over `usual`. The off switch wins over all."""
    if environ.get(ENV_PREFIX + "ENABLED", "").strip().lower() in _FALSE:
        return Settings(enabled=False)
    values: Dict[str, Any] = _from_environment(environ)
    for name, value in arguments.items():
        if value is not None or name not in FIELDS:
            values[name] = _parse(name, value, flag_of(name) if flags else "start()")
    if "config" in values:
        values = {**_from_file(values["config"]), **values}
    return Settings(**{**(usual or {}), **values})
