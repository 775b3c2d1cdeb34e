"""The values of the `model` label."""

from __future__ import annotations

from ...model.kinds import OTHER
from ...model.symbol import LayerNames
from ...model.window import MOST_MODELS
from .spans import Network


class Models:
    """Networks with one name are one model, as after a reload, unless their parameters differ in shape."""

    def __init__(self) -> None:
        self._names = LayerNames()
        self._known: dict[tuple[str, int], str] = {}

    @property
    def names(self) -> dict[str, tuple[str, int]]:
        return {name: key for key, name in self._known.items()}

    def restore(self, names: dict[str, tuple[str, int]]) -> None:
        self._known = {key: self._names.claim(key[0]) for key in names.values()}

    def name_of(self, network: Network) -> str:
        key = network.name, network.fingerprint
        if key not in self._known and len(self._known) < MOST_MODELS:
            self._known[key] = self._names.claim(network.name)
        return self._known.get(key, OTHER)

    def known_name(self, network: Network) -> str:
        return self._known.get((network.name, network.fingerprint), OTHER)
