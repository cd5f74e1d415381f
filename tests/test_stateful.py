import copy
import pickle
import threading

import numpy as np
import pytest

from antiphase.stateful import Stateful, exclusive


class Counter(Stateful):
    def __init__(self, step=1):
        self.step = step
        self.counts = np.zeros(2)

    @exclusive
    def count(self, between=lambda: None):
        self.counts[0] += self.step
        between()
        self.counts[1] += self.step


DUPLICATES = [copy.copy, copy.deepcopy, Counter.copy, lambda counter: pickle.loads(pickle.dumps(counter))]


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_a_copy_is_independent(duplicate):
    counter = Counter(3)
    counter.count()
    twin = duplicate(counter)
    twin.count()
    assert (counter.counts.tolist(), twin.counts.tolist()) == ([3, 3], [6, 6])


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_a_copy_waits_for_a_call_in_another_thread(duplicate):
    counter, seen = Counter(), []
    other = threading.Thread(target=lambda: seen.extend(duplicate(counter).counts))
    counter.count(between=lambda: (other.start(), other.join(0.02)))
    other.join()
    assert seen == [1, 1]


def test_a_setting_cannot_be_changed_but_other_attributes_can():
    counter = Counter()
    counter.counts, counter.label = np.ones(2), "mine"
    with pytest.raises(AttributeError, match="step cannot be changed"):
        counter.step = 2
    assert counter.step == 1
