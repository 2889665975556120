"""Seeds that depend on what is being decided, never on when or beside what."""

import hashlib
import json
import random


def derive_seed(*parts: str | int) -> int:
    """A 31-bit seed, which every inference server accepts."""
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def seeded_random(*parts: str | int) -> random.Random:
    return random.Random(derive_seed(*parts))
