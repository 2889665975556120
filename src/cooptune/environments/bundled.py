"""The environments that come with cooptune, by the name that `games` takes."""

from cooptune.environments.base import Environment
from cooptune.environments.commons import PASTURE, RIVER, Commons
from cooptune.environments.split import Split

BUNDLED: dict[str, Environment] = {
    each.id: each
    for each in (
        Commons("commons"),
        Commons("commons-pasture", PASTURE),
        Commons("commons-river", RIVER),
        Commons("commons-small", PASTURE, capacity=10),
        Commons("commons-large", RIVER, capacity=1000),
        Commons("commons-newcomer", has_newcomer=True),
        Split("split"),
        Split("split-large", items=60, kind="crates of salt"),
        Split("split-grabber", has_grabber=True),
    )
}
RULES_VERSION = "1"
"""A folder knows them by this. Raise it with any change to what they say or do."""
