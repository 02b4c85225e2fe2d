from agent import agent

from runfeed.testing import Chat, ScriptedModel, call


def test_it_counts_words():
    model = ScriptedModel(call("count_words", text="one two three"), "Three words.")
    turn = Chat(agent, model=model).send("How many words are in 'one two three'?")
    assert (turn.tool_calls[0].result, turn.text) == ("3", "Three words.")
