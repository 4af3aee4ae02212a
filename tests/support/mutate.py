"""Random damage to JSON documents and to bytes."""

import json
from contextlib import suppress

from msgspec import Raw
from msgspec.json import encode

_NUMBERS = [0, 1, -1, 0.5, 1e308, 2**31, 2**53, 2**63, -(2**63) - 1, 2**64, 10**30, 10**400]
_ODD = [
    *(None, True, False, [], {}, [[]], [None], [{}], {"": {}}, {"type": None}),
    *_NUMBERS,
    *("", " ", "0", "-1", "nan", "inf", "null", "{", "{}", "[]", "\0", "\n", "%s{0}", "a" * 3000),
    *("é", "٣", "²", "😀", "\u2028", "/", "..", "/root", "/root/", "/root/a/a", "enc_", "enc_AAAA"),
    *map(Raw, (b'"\\ud800"', b'"\xff"', b"1e999", b"-0", b"NaN", b"9" * 5000, b'{"a":1,"a":{}}')),
    *(Raw(b"[" * depth + b"]" * depth) for depth in (120, 300, 5000)),
    *(Raw(b'{"a":' * depth + b"1" + b"}" * depth) for depth in (120, 300, 900)),
]
_MARKS = [
    b'"',
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\xe2\x82",
    b"9" * 30,
]


def _places(node):
    """Every container under `node`, once for each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def _copy(node):
    if isinstance(node, dict):
        return {key: _copy(value) for key, value in node.items()}
    return [_copy(value) for value in node] if isinstance(node, list) else node


class Mutator:
    """Most changes borrow from the corpus, so that a document gets past the first type check."""

    def __init__(self, random, corpus):
        self._random = random
        self._values = {}
        for node, key in _places(corpus):
            if isinstance(node, dict):
                self._values.setdefault(key, []).append(node[key])

    def document(self, seed):
        """A copy of `seed` with one to four changes."""
        holder = [_copy(seed)]
        for _ in range(self._random.choice((1, 1, 1, 2, 2, 4))):
            node, key = self._random.choice(list(_places(holder)))
            reshapes = node is not holder and self._random.random() < 0.4
            if not reshapes:
                node[key] = self._other(key, node[key])
            elif isinstance(node, dict):
                self._reshape_object(node, key)
            else:
                self._reshape_list(node, key)
        return holder[0]

    def data(self, seed):
        """`seed` with a stretch that is cut, repeated or overwritten."""
        random = self._random
        start = random.randint(0, len(seed))
        end = start + random.choice((0, 1, 1, 5, 40, len(seed)))
        filling = random.choice((b"", seed[start:end] * 2, random.choice(_MARKS), random.randbytes(1)))
        return seed[:start] + filling + seed[end:]

    def message(self, seed):
        """The bytes of a changed document, or the changed bytes of a document."""
        return self.data(encode(seed)) if self._random.random() < 0.15 else encode(self.document(seed))

    def _other(self, key, value):
        roll = self._random.random()
        if roll < 0.35 and key in self._values:
            return self._borrow(key)
        if roll < 0.7 and isinstance(value, str):
            return self._text(value)
        if roll < 0.7 and type(value) in (int, float):
            return self._random.choice(_NUMBERS)
        return _copy(self._random.choice(_ODD))

    def _text(self, text):
        """Arguments are JSON within a string, and are changed as JSON."""
        with suppress(ValueError, RecursionError):
            if text.startswith("{"):
                return self.message(json.loads(text)).decode(errors="replace")
        return self.data(text.encode()).decode(errors="replace")

    def _borrow(self, key):
        return _copy(self._random.choice(self._values[key]))

    def _reshape_object(self, node, key):
        if self._random.random() < 0.6:
            del node[key]
        else:
            name = self._random.choice(list(self._values))
            node[name] = self._borrow(name)

    def _reshape_list(self, node, index):
        elsewhere = self._random.randrange(len(node))
        match self._random.choice(("drop", "cut", "repeat", "move")):
            case "drop":
                del node[index]
            case "cut":
                del node[index:]
            case "repeat":
                node.insert(elsewhere, _copy(node[index]))
            case "move":
                node.insert(elsewhere, node.pop(index))
