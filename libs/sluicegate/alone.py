"""A text that comes with no role and no context, as the two exchanges that it could be part of."""

from sluicegate.v1.exchange_pb2 import Exchange, Inquiry, Message


def both_ways(text: str) -> list[Exchange]:
    """As a request with no answer, and as the answer to an empty request."""
    return [
        Exchange(
            messages=[Message(role="user", content=request)],
            finished=Message(role="assistant", content=answer),
            inquiry=Inquiry(alone=True),
        )
        for request, answer in ((text, ""), ("", text))
    ]
