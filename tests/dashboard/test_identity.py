import weakref

from dashboard.live.feed import once_for_each


class Pool:
    def __init__(self, name):
        self.name = name


def test_a_result_lasts_as_long_as_its_object_and_no_longer():
    asked = []
    name_of = once_for_each(lambda pool: asked.append(pool.name) or pool.name)
    # Each pool is likely to get the address of the one before.
    for name in ("red", "green", "blue"):
        pool = Pool(name)
        assert (name_of(pool), name_of(pool)) == (name, name)
        reference = weakref.ref(pool)
        del pool
        assert reference() is None
    assert asked == ["red", "green", "blue"]
