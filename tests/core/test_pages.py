"""Sealing, the skip list over sealed pages, cutting back, and shelving large values."""

import math
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from runfeed.core import pages
from runfeed.core.codec import clip, dumps, loads, utf8
from runfeed.core.messages import for_client, parts_of, text_of
from runfeed.sessions import history
from tests.core.drafts import Memory, quick

any_text = st.text(st.characters(exclude_categories=()), max_size=60)


class History(Memory):
    def __init__(self, **bounds):
        super().__init__(**bounds)
        self.platform = SimpleNamespace(objects=self, settings=self.settings)

    def add(self, messages):
        self.change(lambda draft: pages.append(draft, messages))

    def walk(self, before=None):
        return history.Walk(self.platform, None, self.snapshot, self.snapshot.end if before is None else before)

    def cut(self, index):
        self.change(lambda draft: pages.cut(draft, self.walk().reach(index), index))

    def exported(self):
        return [message for group in history.export(self.platform, None, self.snapshot) for message in group]


def said(name, size=1):
    return {"id": name, "role": "assistant", "parts": parts_of("x" * size)}


@quick
@given(st.lists(st.lists(st.sampled_from([1, 1, 300, 1500]), max_size=12) | st.integers(0, 99), max_size=15))
def test_appending_and_cutting_equal_a_plain_list(actions):
    stored, expected = History(page_messages=3, page_bytes=1024, inline_bytes=1200), []
    for number, action in enumerate(actions):
        if isinstance(action, list):
            added = [said(f"{number}.{index}", size) for index, size in enumerate(action)]
            stored.add(added)
            expected += added
        elif expected:
            index = action % len(expected)
            stored.cut(index)
            del expected[index:]
        kept = stored.snapshot.messages
        assert len(kept) <= 1 or (len(kept) <= 3 and len(dumps([*map(for_client, kept)])) <= 1024)
        assert stored.head.count == len(expected)
    assert [message["id"] for message in stored.walk()][::-1] == [message["id"] for message in expected]
    assert stored.exported() == [*map(for_client, expected)]


def test_any_of_a_thousand_pages_is_a_few_reads_away_and_a_walk_reads_each_once():
    stored = History(page_messages=1)
    stored.add([said(str(number)) for number in range(1001)])
    assert len(stored.snapshot.earlier) <= 2 * math.log2(1000)
    for index in range(0, 1001, 7):
        stored.reads = 0
        assert next(iter(stored.walk(index + 1)))["id"] == str(index)
        assert stored.reads <= math.log2(1000)
    for read in stored.exported, lambda: list(stored.walk()):
        stored.reads = 0
        assert (len(read()), stored.reads) == (1001, 1000)


@quick
@given(st.lists(st.integers(1, 50), max_size=12), st.integers(1, 8), st.integers(1, 120))
def test_a_page_is_as_full_as_its_bounds_allow(sizes, rows, size):
    taken, ended_by = pages.take([{"size": one} for one in sizes], rows, size)
    fitting = max(count for count in range(min(rows, len(sizes)) + 1) if count <= 1 or sum(sizes[:count]) <= size)
    assert [message["size"] for message in taken] == sizes[:fitting]
    assert ended_by == ("rows" if fitting == rows else "start" if fitting == len(sizes) else "bytes")


@quick
@given(any_text, any_text, any_text)
def test_a_large_message_is_short_in_its_page_and_whole_in_its_blob(content, arguments, note):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments * 50}}
    message = {**said("m"), "parts": parts_of(content * 50), "toolCalls": [call], "metadata": {"note": note * 50}}
    stored = History(inline_bytes=64)
    stored.add([{**message, "private": {"signature": "s"}}])
    (short,) = stored.snapshot.messages
    assert len(dumps(short)) < 1100
    assert text_of(message).startswith(text_of(short))
    assert stored.exported() == [loads(dumps(for_client(message)))]


@quick
@given(any_text, st.integers(0, 80))
def test_clip_gives_the_longest_start_that_fits(text, size):
    assert clip(text, size) == max(
        (text[:end] for end in range(len(text) + 1) if len(utf8(text[:end])) <= size), key=len
    )
