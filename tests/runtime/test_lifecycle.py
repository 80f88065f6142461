import gc
import weakref

from sluicegate.runtime.lifecycle import settle


class Cycle:
    def __init__(self):
        self.itself = self


def test_old_garbage_is_collected_however_much_was_frozen():
    imported = [[] for _ in range(2_000_000)]
    try:
        settle()
        watched = weakref.ref(cycle := Cycle())
        gc.collect(1)
        del cycle
        later = [[] for _ in range(300_000)]
        assert watched() is None, f"{len(later)} objects after {len(imported)} were frozen"
    finally:
        gc.unfreeze()
