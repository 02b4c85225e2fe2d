"""The docs' recipe for AG-UI sources, over a source that keeps each thread's prompts in a file of THREADS."""

import os
from pathlib import Path

from tests.agents.chat_examples import EXAMPLES


async def source(request):
    thread = Path(os.environ["THREADS"], request.thread_id)
    with thread.open("a") as file:
        file.write(request.messages[-1].content)
    yield thread.read_text()


EXAMPLES["with_ag_ui"]["source"] = source
agent = EXAMPLES["with_ag_ui"]["agent"]
