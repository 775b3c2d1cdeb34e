"""TLS from the web configuration file that other Prometheus exporters use."""

from __future__ import annotations

import os
import ssl
from typing import Any

from ..errors import InputError, nearest
from ..yaml_file import read_mapping

_SECTION = "tls_server_config"
_KEYS = ("cert_file", "key_file", "client_ca_file", "client_auth_type", "min_version", "max_version")
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}


def load_context(path: str) -> ssl.SSLContext:
    """A key that we cannot honour is an error: ignoring it would leave the port more open than was meant."""
    top = read_mapping(path)
    _refuse_others(path, top, (_SECTION,))
    line, section = top.get(_SECTION, (1, None))
    if not isinstance(section, dict):
        raise InputError(f"{path}, line {line}: give '{_SECTION}:' with 'cert_file' and 'key_file' under it.")
    _refuse_others(path, section, _KEYS)

    def file_at(key: str, because: str) -> str:
        at, name = section.get(key, (line, None))
        if not name or not isinstance(name, str):
            raise InputError(f"{path}, line {at}: '{key}' is missing. {because}")
        found = os.path.join(os.path.dirname(path), name)
        if not os.access(found, os.R_OK):
            raise InputError(f"{path}, line {at}: {key} '{found}' cannot be read. Check the path and its owner.")
        return found

    def choice(key: str, options: dict[str, Any], default: str) -> Any:
        at, name = section.get(key, (line, default))
        if str(name) not in options:
            raise InputError(f"{path}, line {at}: '{name}' is not a supported {key}. {nearest(str(name), options)}")
        return options[name]

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = choice("min_version", _VERSIONS, "TLS12")
    context.maximum_version = choice("max_version", _VERSIONS, "TLS13")
    verify = choice("client_auth_type", _CLIENT_AUTH, "NoClientCert")
    if verify == ssl.CERT_NONE and "client_ca_file" in section:
        raise InputError(
            f"{path}, line {section['client_ca_file'][0]}: a client CA alone checks nobody. "
            "Add 'client_auth_type: RequireAndVerifyClientCert'."
        )
    both = "TLS needs both cert_file and key_file."
    try:
        context.load_cert_chain(file_at("cert_file", both), file_at("key_file", both), password=lambda: b"")
        if verify != ssl.CERT_NONE:
            context.load_verify_locations(file_at("client_ca_file", "Client certificates are checked against it."))
    except OSError as error:
        raise InputError(
            f"{path}, line {line}: the files cannot be used ({error}). Give PEM files, and an unencrypted key "
            "that matches the certificate."
        ) from None
    context.verify_mode = verify
    return context


def _refuse_others(path: str, mapping: dict[str, tuple[int, Any]], supported: tuple[str, ...]) -> None:
    for key, (line, _) in mapping.items():
        if key not in supported:
            raise InputError(f"{path}, line {line}: '{key}' is not supported. {nearest(key, supported)}")
