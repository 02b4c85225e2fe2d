"""Reasoning that a server leaves in the answer's text, between tags."""

from collections.abc import Iterator

from runfeed.models.base import Reasoning, Text

TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}


class ThinkTags:
    """Only a tag that opens the answer counts. Further on, the model is writing about the tag."""

    def __init__(self) -> None:
        self._held = ""  # what may turn out to be part of a tag
        self._closer: str | None = None
        self._thought = False
        self._in_answer = False

    def take(self, text: str) -> Iterator[Text | Reasoning]:
        if self._in_answer:
            yield Text(text)
            return
        self._held += text
        start = self._held.lstrip()
        if self._closer:
            yield from self._take_thought(self._closer)
        elif opener := next((tag for tag in TAGS if start.startswith(tag)), None):
            self._held, self._closer, self._thought = start.removeprefix(opener), TAGS[opener], True
            yield from self._take_thought(TAGS[opener])
        elif not any(tag.startswith(start) for tag in TAGS):
            self._in_answer = True
            yield from self.finish()

    def finish(self) -> Iterator[Text | Reasoning]:
        held, self._held = self._held, ""
        if self._thought and not self._closer:
            held = held.lstrip()
        if held:
            yield Reasoning(held) if self._closer else Text(held)

    def _take_thought(self, closer: str) -> Iterator[Text | Reasoning]:
        thought, closed, rest = self._held.partition(closer)
        if closed:
            self._held, self._closer = "", None
        else:
            undecided = next(size for size in range(len(closer), -1, -1) if thought.endswith(closer[:size]))
            thought, self._held = thought[: len(thought) - undecided], thought[len(thought) - undecided :]
        if thought:
            yield Reasoning(thought)
        if rest:
            yield from self.take(rest)
