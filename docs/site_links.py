"""A MkDocs hook. The pages link to files all over the repository, which the site does not hold."""

import re


def on_page_markdown(markdown, **unused):
    """Such a link becomes its text, followed by the path in a clone."""

    def as_path(link):
        text, path = link["text"], link["path"]
        return f"`{path}`" if text.strip("`") == path else f"{text} (`{path}`)"

    return re.sub(r"\[(?P<text>[^\]]+)\]\(\.\./(?P<path>[^)#]+)[^)]*\)", as_path, markdown)
