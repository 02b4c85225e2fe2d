import asyncio
import threading

import pytest

from runfeed import AgentError, ApiError, ChatAgent, current_context, tool
from runfeed.models.base import Finish, Transient
from runfeed.testing import Chat, Kill, ScriptedModel, ToolCall, call


async def counter(ctx):
    ctx.state["turns"] = ctx.state.get("turns", 0) + 1
    yield f"{ctx.user} {ctx.state['turns']} {ctx.text}{ctx.metadata.get('mark', '')}"


def double(number: int) -> int:
    """Double a number."""
    return number * 2


def broken() -> None:
    """Fail."""
    raise KeyError("in the tool")


@tool(approval=True)
def order(item: str) -> str:
    """Order something."""
    return f"{item} for {current_context().user}"


agent = ChatAgent(tools=[double, broken, order], model="bedrock:never-asked")


def test_a_turn_has_all_its_results():
    model = ScriptedModel(
        ["Let me see.", call("double", number=2), call("double", number=3)], ["4, 6", Finish(usage={"inputTokens": 9})]
    )
    turn = Chat(agent, model=model, settings={"system_prompt": "Be brief."}).send("Go")
    assert (turn.state, turn.error, turn.text, turn.attempts) == ("succeeded", None, "Let me see.\n\n4, 6", 1)
    assert turn.tool_calls == [ToolCall("double", {"number": 2}, "4"), ToolCall("double", {"number": 3}, "6")]
    assert turn.steps == ["model", "double", "double", "model"]
    assert [message["role"] for message in turn.messages] == ["assistant", "tool", "tool", "assistant"]
    assert (turn.events[0]["type"], turn.events[-1]["type"]) == ("RUN_STARTED", "RUN_FINISHED")
    assert turn.usage == {"inputTokens": 9}
    assert [request.system for request in model.requests] == ["Be brief."] * 2


def test_an_edit_takes_back_turns_and_state():
    chat = Chat(counter)
    assert (chat.state, chat.messages, chat.approvals) == ({}, [], [])
    chat.send("a")
    second = chat.send("b")
    chat.send("c")
    assert chat.send("d", replaces=second, metadata={"mark": "!"}).text == "local 2 d!"
    assert chat.state == {"turns": 2}
    assert [message["content"] for message in chat.messages] == ["a", "local 1 a", "d", "local 2 d!"]
    with pytest.raises(ApiError, match="not_in_history"):
        chat.send("e", replaces=second)


def test_other_users_and_sessions_share_storage_and_other_chats_do_not():
    chat = Chat(counter, session="s")
    chat.send("a")
    assert chat.other(user="zoë b", session="s").send("b").text == "zoë b 1 b"
    assert chat.other().state == Chat(counter, session="s").state == {}
    assert chat.other(session="s").state == {"turns": 1}


def test_a_long_answer_is_whole():
    turn = Chat(counter).send("x" * 200_000)
    assert turn.text == turn.messages[0]["content"] == "local 1 " + "x" * 200_000


def test_approvals_are_answered():
    chat = Chat(agent, model=ScriptedModel(*[[call("order", item="tea"), call("order", item="jam")], "Done"] * 3))
    with pytest.raises(AssertionError, match="No approval"):
        chat.approve()
    asked = chat.send("Order")
    assert (asked.state, len(asked.approvals), asked.tool_calls[0].result) == ("interrupted", 2, None)
    assert [each.result for each in chat.approve().tool_calls] == ["tea for local", "jam for local"]
    chat.send("Again")
    assert all("Too dear" in each.result for each in chat.deny("Too dear").tool_calls)
    tea, jam = chat.send("Again").tool_calls
    assert [each.error for each in chat.answer({tea.id: False, jam.id: True}).tool_calls] == ["denied", None]


def test_an_agents_exception_is_raised_in_the_test():
    async def failing(ctx):
        yield "So far"
        raise KeyError("in the agent")

    with pytest.raises(KeyError, match="in the agent") as caught:
        Chat(failing).send("a")
    assert caught.traceback[-1].name == "failing"
    turn = Chat(failing, raise_exceptions=False).send("a")
    assert (turn.error["code"], turn.text, type(turn.exceptions[0])) == ("agent_error", "So far", KeyError)


def test_so_is_a_tools():
    model = ScriptedModel(call("broken"), "Sorry")
    with pytest.raises(KeyError, match="in the tool"):
        Chat(agent, model=model).send("a")
    assert Chat(agent, model=model.restarted(), raise_exceptions=False).send("a").tool_calls[0].error == "failed"


def test_a_scripted_error_fails_the_turn():
    turn = Chat(agent, model=ScriptedModel(["Half", AgentError("model_timeout", "Slow.")])).send("a")
    assert (turn.state, turn.error, turn.text) == ("failed", {"code": "model_timeout", "message": "Slow."}, "Half")


def test_a_retry_takes_the_next_reply_and_a_takeover_does_not():
    chat = Chat(agent, model=ScriptedModel(Transient("model_busy", "Busy.", retry_after=0), "First", "Second"))
    assert chat.send("a", kill=Kill("model")).text == "First"
    assert len(chat.model.requests) == 4
    assert chat.send("a").text == "Second"


def test_a_script_that_runs_out_says_so():
    with pytest.raises(AssertionError, match=r"asked for reply 2, and has 1.*double"):
        Chat(agent, model=ScriptedModel(call("double", number=1))).send("a")


def test_the_script_is_only_for_its_own_chat():
    plain = ChatAgent()
    assert Chat(plain, model=ScriptedModel("Scripted")).send("a").text == "Scripted"
    assert Chat(plain).send("a").state == "succeeded"


def test_mistakes_are_refused():
    with pytest.raises(TypeError, match="a reply is"):
        ScriptedModel({"text": "a"})
    with pytest.raises(ValueError, match="no setting 'sytem_prompt'"):
        Chat(counter, settings={"sytem_prompt": ""})
    with pytest.raises(ValueError, match="before, unrecorded, after"):
        Kill("model", "during")
    with pytest.raises(TypeError, match="takes a Kill"):
        Chat(counter).send("a", kill="model")


def test_a_turn_that_hangs_times_out():
    async def hanging(ctx):
        await ctx.step("nap", asyncio.sleep, 100)

    with pytest.raises(TimeoutError, match="steps were: nap"):
        Chat(hanging, timeout=0.5).send("a")


def test_it_works_in_an_async_test():
    async def test():
        chat = Chat(agent, model=ScriptedModel("One", "Two"))
        assert chat.send("a", kill=Kill("model")).text == "One"
        assert (await asyncio.to_thread(chat.send, "b")).text == "Two"

    asyncio.run(test())


def test_chats_keep_one_event_loop_and_leave_no_worker_running():
    loops = set()

    async def noting(ctx):
        loops.add(asyncio.get_running_loop())

    Chat(noting).send("a")
    Chat(noting).send("a")
    assert len(loops) == 1
    assert not {"runfeed-agent", "runfeed-flush"} & {thread.name for thread in threading.enumerate()}
