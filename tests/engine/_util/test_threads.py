from vqla._util.threads import LatestSlot


def test_the_newest_item_of_each_key_wins_and_closing_may_keep_them():
    slot = LatestSlot()
    assert [slot.put(1, "a"), slot.put(2, "b"), slot.put(3, "a")] == [None, None, 1]
    assert slot.close(discard=False) == 0 and list(slot) == [3, 2]


def test_a_slot_is_done_only_once_its_consumer_comes_back():
    slot = LatestSlot()
    slot.put(1)
    assert next(items := iter(slot)) == 1 and not slot.wait_until_done(0)
    slot.put(2)
    assert slot.close() == 1 and list(items) == [] and slot.wait_until_done(0)
