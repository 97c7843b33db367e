import numpy as np

from vedette.sources.stretches import hold_out_stretches


def test_one_input_gives_up_the_last_fifth_of_each_class():
    classes = np.array([0] * 5 + [1] * 10 + [0] * 5)
    held = hold_out_stretches(classes, np.zeros(20, int))
    assert np.flatnonzero(held).tolist() == [13, 14, 18, 19]


def test_several_inputs_are_held_out_whole_unless_a_class_has_only_one():
    streams = np.repeat(np.arange(11), 10)
    classes = np.where(streams == 10, 2, streams % 2)
    held = hold_out_stretches(classes, streams).reshape(11, 10).sum(axis=1)
    assert sorted(held[:10:2]) == sorted(held[1:10:2]) == [0, 0, 0, 0, 10]
    assert held[10] == 2
