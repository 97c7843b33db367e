import numpy as np
import pytest

from tests.sources.reading import read
from vedette.errors import VedetteError
from vedette.graph import Input
from vedette.sources.tables import open_tables, read_records


@pytest.mark.parametrize("gap", ["null", "NaN"])
def test_keys_may_be_nested_absent_or_in_any_order(save, gap):
    text = f'{{"a":1,"flow":{{"b":2}},"s":["x","y"]}}\n\n{{"flow":{{"b":2.5}},"a":{gap}}}\n'
    rows = read(save(text), "a", "flow.b", Input("s", ("x,y",)))
    assert rows == [[1, 2, 0], [None, 2.5, None]]


def test_a_key_may_first_appear_or_change_type_on_the_last_line(save, small_blocks):
    rows = read(save('{"a":1}\n' * 300 + '{"a":"2.5","b":true}\n'), "a", "b")
    assert rows == [[1, None]] * 300 + [[2.5, 1]]


@pytest.mark.parametrize(("needed", "keys"), [("a", ("a",)), ("b", ("a", "b"))])
def test_keys_are_sought_only_until_those_needed_are_found(save, small_blocks, needed, keys):
    path = save('{"a":1}\n' * 300 + '{"a":2.5,"b":1}\n' + '{"a":1}\n' * 100 + '{"a":NaN}\n')
    tables = open_tables(path, needed=[needed])
    assert tables[0].raw.header == keys
    batches = read_records(tables, [Input("a")], lambda records: records.features[:, 0])
    np.testing.assert_array_equal(np.hstack([*batches]), [1] * 300 + [2.5] + [1] * 100 + [np.nan])


@pytest.mark.parametrize("depth", [100, 400, 1000, 50_000])
def test_deep_nesting_is_read_or_refused_with_a_message(save, depth):
    path = save('{"a":1}\n' * 9 + '{"b":' * depth + "1" + "}" * depth)
    try:
        assert read(path, "a") == [[1]] * 9 + [[None]]
    except VedetteError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a":1', "line 302: is not one JSON object"),
        ("[1]", "line 302: is not one JSON object"),
        ('{"a":"oops"}', "line 302, column 'a': 'oops' is not a number"),
    ],
)
def test_a_bad_line_is_named(save, small_blocks, line, message):
    with pytest.raises(VedetteError, match=message):
        read(save('{"a":1}\n' * 300 + f"\n{line}\n"), "a")


def test_a_comment_above_the_records_is_named(save):
    with pytest.raises(VedetteError, match="line 1: is not one JSON object"):
        read(save('// export\n{"a":1,"b":2}\n'), "a")


def test_zeek_fields_that_no_line_sets_are_missing_values(save):
    line = '{"ts":1.5e9,"id.resp_p":53,"conn_state":"S0","orig_pkts":1,"resp_pkts":0}\n'
    rows = read(save(line), "dst_port", "src_packets", "duration", Input("service", ("dns",)))
    assert rows == [[53, 1, None, None]]


@pytest.mark.parametrize(
    ("key", "first", "last"), [("a", "[]", "[3]"), ("a.b", '{"b":null}', '{"b":3}')]
)
def test_a_nested_value_that_the_first_block_lacks_is_read(save, small_blocks, key, first, last):
    path = save(f'{{"a":{first}}}\n' * 300 + f'{{"a":{last}}}\n')
    tables = open_tables(path, needed=[key])
    batches = read_records(tables, [Input(key)], lambda records: records.features[:, 0])
    np.testing.assert_array_equal(np.hstack([*batches]), [np.nan] * 300 + [3])
