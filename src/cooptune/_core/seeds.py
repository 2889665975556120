"""Seeds that depend on what is being decided, never on when or beside what."""

import hashlib
import json
import random


def derive_seed(*parts: str | int) -> int:
    """A seed made from these parts. It has 31 bits, which every inference server accepts."""
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def seeded_random(*parts: str | int) -> random.Random:
    """A generator whose draws depend on these parts alone."""
    return random.Random(derive_seed(*parts))
