"""What the three HTTP functions are made from on Lambda."""

import os

from runfeed.http.auth import Gate
from runfeed.storage.writing.platform import Platform


def platform_and_gate() -> tuple[Platform, Gate]:
    """`sam local` sets AWS_SAM_LOCAL, and has one local user as `runfeed dev` does."""
    platform = Platform.from_environment()
    return platform, Gate(platform.settings, local=os.environ.get("AWS_SAM_LOCAL") == "true")
