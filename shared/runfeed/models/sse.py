"""The data of server-sent events. It works on bytes, where only CR, LF and CRLF end a line."""

from collections.abc import AsyncGenerator, AsyncIterator

from runfeed.settings import MIB


async def event_data(reads: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    line = bytearray()
    data: list[bytes] = []
    after_cr = False
    async for read in reads:
        parts = (read.removeprefix(b"\n") if after_cr else read).splitlines(keepends=True)
        after_cr = read.endswith(b"\r") if read else after_cr
        for part in parts:
            line += part
            if len(line) > 16 * MIB:
                raise ValueError("an endless line")
            if not part.endswith((b"\r", b"\n")):
                continue
            whole = bytes(line).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
            line.clear()
            if whole.startswith(b"data:"):
                data.append(whole[5:].removeprefix(b" "))
            elif whole.startswith(b"error:"):  # no field of SSE, but how some servers report a failure
                data.append(b'{"error":%s}' % whole[6:])
            elif not whole and data:
                yield b"\n".join(data)
                data = []
    # Some servers leave out the last blank line. A line without its end was cut, and is dropped.
    if data:
        yield b"\n".join(data)
