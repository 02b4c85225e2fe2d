"""The Python examples of the release's docs. They are kept as text, so that no formatter or rename touches them."""

import re
from pathlib import Path

EXAMPLES = Path(__file__).with_name("examples.txt")


def sources():
    """{name: source}"""
    _, *pieces = re.split(r"(?m)^=== (\S+)\n", EXAMPLES.read_text())
    return dict(zip(pieces[::2], pieces[1::2], strict=True))
