from runfeed.http import start
from runfeed.http.deployed import platform_and_gate

handler = start.create(*platform_and_gate())
