"""Reads this process's memory at addresses that may be wrong. The kernel does the reading, so nothing can crash."""

import ctypes
import os
import struct
from typing import List, Tuple

_LIBC = ctypes.CDLL(None)
_PIECE = 1 << 16
_LONGEST_STRING = 1000


class Unreadable(ValueError):
    pass


class Peek:
    """Through a pipe, since a sandbox may forbid /proc/self/mem."""

    def __enter__(self) -> "Peek":
        self._out, self._in = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._out)
        os.close(self._in)

    def bytes(self, address: int, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            wanted = ctypes.c_size_t(min(size - len(data), _PIECE))
            written = _LIBC.write(self._in, ctypes.c_void_p(address + len(data)), wanted)
            if written <= 0:
                raise Unreadable(f"nothing is at {address + len(data):#x}")
            data += os.read(self._out, written)
        return bytes(data)

    def values(self, address: int, form: str) -> Tuple[int, ...]:
        return struct.unpack(form, self.bytes(address, struct.calcsize(form)))

    def word(self, address: int) -> int:
        return self.values(address, "Q")[0]

    def string(self, address: int) -> str:
        """The old std::string, which points to its text. Its length and its capacity stand before that."""
        text = self.word(address)
        length, capacity = self.values(text - 24, "QQ")
        if length > min(capacity, _LONGEST_STRING):
            raise Unreadable(f"no string is at {address:#x}")
        return self.bytes(text, length).decode(errors="replace")

    def map_nodes(self, address: int, most: int) -> List[int]:
        """Of a std::unordered_map. Each is a link, a key and a value."""
        nodes: List[int] = []
        node = self.word(address + 16)
        while node and len(nodes) < most:
            nodes.append(node)
            node = self.word(node)
        return nodes
