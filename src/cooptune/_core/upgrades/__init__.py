"""All that is known of earlier formats. Each reader calls one of these at the door, and the rest
of the package sees only today's. They work on plain dicts, so they depend on nothing.

Format version 1 is commit 01d8472, and version 2 is commit 2af3257.
"""
