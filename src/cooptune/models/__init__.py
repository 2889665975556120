"""One interface to a language model."""

import logging

# peft imports bitsandbytes, which on some CPUs warns of a 4-bit kernel that we never use.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
