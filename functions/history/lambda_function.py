from runfeed.http import history
from runfeed.http.deployed import platform_and_gate

handler = history.create(*platform_and_gate())
