"""Which blocks of the key-value cache belong to whom, and which prefixes they hold."""

import hashlib
from array import array
from collections import OrderedDict
from dataclasses import dataclass, field

BLOCK_TOKENS = 8


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_TOKENS)


@dataclass(eq=False)
class Sequence:
    tokens: list[int]
    tenant: str = ""
    computed: int = 0
    """How many leading tokens have their keys and values in the cache."""
    blocks: list[int] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    """The prefix key of each full block, as far as they have been needed."""

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.computed

    def key(self, index: int) -> bytes:
        """Chained from the tenant, so equal text in two tenants has different keys."""
        while len(self.keys) <= index:
            start = len(self.keys) * BLOCK_TOKENS
            parent = self.keys[-1] if self.keys else hashlib.sha256(self.tenant.encode()).digest()
            block = array("q", self.tokens[start : start + BLOCK_TOKENS]).tobytes()
            self.keys.append(hashlib.sha256(parent + block).digest())
        return self.keys[index]


class BlockPool:
    """Hands out blocks. A freed block that holds a published prefix is the last to be reused."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._empty = list(reversed(range(size)))
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._users = [0] * size
        self._block_of: dict[bytes, int] = {}
        self._key_of: dict[int, bytes] = {}

    @property
    def available(self) -> int:
        return len(self._empty) + len(self._idle)

    def adopt(self, sequence: Sequence, limit: int) -> None:
        """Starts a sequence on the longest cached prefix of its first `limit` tokens."""
        for index in range(limit // BLOCK_TOKENS):
            block = self._block_of.get(sequence.key(index))
            if block is None:
                break
            self._idle.pop(block, None)
            self._users[block] += 1
            sequence.blocks.append(block)
        sequence.computed = len(sequence.blocks) * BLOCK_TOKENS

    def reserve(self, sequence: Sequence) -> bool:
        """Makes room for all of a sequence's tokens, or takes nothing and returns False."""
        missing = blocks_for(len(sequence.tokens)) - len(sequence.blocks)
        if missing > self.available:
            return False
        for _ in range(missing):
            if self._empty:
                block = self._empty.pop()
            else:
                block, _ = self._idle.popitem(last=False)
                del self._block_of[self._key_of.pop(block)]
            self._users[block] = 1
            sequence.blocks.append(block)
        return True

    def publish(self, sequence: Sequence, since: int) -> None:
        """Offers the blocks that were filled after token `since` to later sequences."""
        for index in range(since // BLOCK_TOKENS, sequence.computed // BLOCK_TOKENS):
            key, block = sequence.key(index), sequence.blocks[index]
            if self._block_of.setdefault(key, block) == block:
                self._key_of[block] = key

    def release(self, sequence: Sequence) -> None:
        # Tails go first: a prefix is of use without its tail, but not the other way round.
        for block in reversed(sequence.blocks):
            self._users[block] -= 1
            if self._users[block] == 0:
                if block in self._key_of:
                    self._idle[block] = None
                else:
                    self._empty.append(block)
        sequence.blocks = []
        sequence.computed = 0
