import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.v1.exchange_pb2 import CHANNEL_CONTENT, CHANNEL_REASONING, Exchange, Tool
from sluicegate.v1.frames_pb2 import Finish, Markup, Release, Text
from sluicegate_fusion.delivery import Delivery

CALL = '<tool_call>{"name": "f", "arguments": {"a": "é"}}</tool_call>'
PIECES = ["<think>", "</think>", "<tool_call>", "</tool_call>", CALL, "<", "</t", " ", "\n", "a"]


def deliver(pieces, **markup):
    delivery, finish = Delivery(Exchange(tools=[Tool(name="f")]), Markup(**markup)), Finish()
    given = (Release(text=Text(channel=CHANNEL_CONTENT, text=piece)) for piece in pieces)
    early = [out.text for release in given for out in delivery.add(release)]
    texts = early + [out.text for out in delivery.close(finish)]
    reasoning, content = (
        "".join(each.text for each in texts if each.channel == channel)
        for channel in (CHANNEL_REASONING, CHANNEL_CONTENT)
    )
    calls = [json.loads(call.arguments) for call in finish.tool_calls]
    return reasoning, content, calls, "".join(e.text for e in early if e.channel == CHANNEL_CONTENT)


@given(st.lists(st.sampled_from(PIECES), max_size=8), st.booleans(), st.booleans(), st.data())
def test_the_parts_do_not_depend_on_the_cuts_and_no_call_leaves_early(
    pieces, thinks, thinking, data
):
    text, markup = "".join(pieces), {"thinks": thinks, "thinking": thinking, "tagged_calls": True}
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    cut = deliver([text[a:b] for a, b in pairwise([0, *cuts, len(text)])], **markup)
    assert cut == deliver([text], **markup)
    assert "<tool_call>" not in cut[3]
    assert deliver([text])[:3] == ("", text, [])


@pytest.mark.parametrize(
    ("text", "content", "calls"),
    [
        (f"Hi {CALL} bye", "Hi  bye", [{"a": "é"}]),
        ('<tool_call>[{"name": "f"}, {"name": "f"}]</tool_call>', "", [{}, {}]),
        ('<tool_call>{"name": "f", "arguments": "{\\"a\\": 1}"}', "", [{"a": 1}]),
        (CALL.replace("é", "</tool_call>"), "", [{"a": "</tool_call>"}]),
        (CALL[:30], CALL[:30], []),
        (CALL.replace('"f"', '"g"'), CALL.replace('"f"', '"g"'), []),
        ("<tool_call>[]</tool_call>", "<tool_call>[]</tool_call>", []),
    ],
)
def test_what_is_no_call_goes_out_as_it_was_written(text, content, calls):
    assert deliver([text], tagged_calls=True)[1:3] == (content, calls)
