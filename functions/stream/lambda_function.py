"""On AWS, run.sh serves `streaming`. Where a response cannot stream, `handler` returns what is ready and closes."""

from mangum import Mangum

from runfeed.http import stream
from runfeed.http.deployed import platform_and_gate

platform, gate = platform_and_gate()
streaming = stream.create(platform, gate)
handler = Mangum(stream.create(platform, gate, buffered=True), lifespan="off", text_mime_types=["json", "text/"])
