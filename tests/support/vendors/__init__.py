"""Strict loopback mocks of five model APIs, behind the one interface of `shared.Vendor`.

with VENDORS[name]() as vendor:
    vendor.script(vendor.answer(thinking="Hm.", calls=[("weather", {"city": "Oslo"})]), vendor.answer("It ", "rains."))
    DevServer(env=vendor.env)
    ...
    assert vendor.results(vendor.requests[-1]) == ["rain"] and not vendor.rejected
"""

from tests.support.vendors.anthropic import Anthropic
from tests.support.vendors.bedrock import Bedrock
from tests.support.vendors.chat import Chat
from tests.support.vendors.google import Google
from tests.support.vendors.responses import Responses

VENDORS = {"chat": Chat, "responses": Responses, "anthropic": Anthropic, "google": Google, "bedrock": Bedrock}
