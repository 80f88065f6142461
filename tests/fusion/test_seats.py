from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.errors import OverloadedError, RefusedError
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_fusion.seats import Seats


@given(st.lists(st.sampled_from(["a", "b", "default", None]), max_size=40))
def test_an_exchange_is_admitted_exactly_while_there_is_room_for_its_tenant(events):
    seats, held = Seats(total=5, per_tenant=2), []
    for tenant in events:
        taken = Counter(name for name, _ in held)
        if tenant is None:
            held and held.pop(0)[1]()
        elif len(held) < 5 and (tenant == "default" or taken[tenant] < 2):
            held.append((tenant, seats.take(Exchange(tenant=tenant))))
        else:
            with pytest.raises(OverloadedError):
                seats.take(Exchange(tenant=tenant))
    for _, free in held:
        free()


def test_an_id_that_is_under_way_or_too_long_is_refused():
    seats = Seats(5, 5)
    free = seats.take(Exchange(id="one"))
    for exchange in (Exchange(id="one"), Exchange(account="x" * 257)):
        with pytest.raises(RefusedError):
            seats.take(exchange)
    free()
