from hypothesis import given
from hypothesis import strategies as st

from sluicegate.models.blocks import BLOCK_TOKENS, BlockPool, Sequence

STARTS = st.tuples(st.sampled_from("ab"), st.lists(st.integers(0, 1), min_size=1, max_size=4))


@given(st.lists(STARTS | st.integers(0, 9), max_size=40))
def test_a_block_always_holds_its_users_own_prefix_and_none_is_lost(actions):
    pool, live, contents = BlockPool(8), [], {}

    def prefix(sequence, index):
        return sequence.tenant, sequence.tokens[: (index + 1) * BLOCK_TOKENS]

    for action in actions:
        if isinstance(action, int):
            if live:
                pool.release(live.pop(action % len(live)))
            continue
        sequence = Sequence([n for n in action[1] for _ in range(BLOCK_TOKENS)], action[0])
        pool.adopt(sequence, len(sequence.tokens) - 1)
        if not pool.reserve(sequence):
            pool.release(sequence)
            continue
        since, sequence.computed = sequence.computed, len(sequence.tokens)
        for index in range(since // BLOCK_TOKENS, len(sequence.blocks)):
            contents[sequence.blocks[index]] = prefix(sequence, index)
        pool.publish(sequence, since)
        live.append(sequence)
        for each in live:
            assert all(contents[block] == prefix(each, n) for n, block in enumerate(each.blocks))
    assert pool.available == 8 - len({block for each in live for block in each.blocks})
