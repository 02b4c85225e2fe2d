"""Sign-in hooks, as a user would write them."""

from runfeed.errors import Problem


def api_key(headers):
    if headers.get("x-api-key") == "revoked":
        raise Problem("forbidden", "This key was revoked.")
    return {"key-1": "carol", "key-2": "dave"}.get(headers.get("x-api-key"))


async def awaited(headers):
    return api_key(headers)


def careless(headers):
    return "x-api-key" in headers
