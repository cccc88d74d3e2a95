"""The forms of `where` that reach past one plain property, against plain Python."""

import numpy as np
import pytest

from geocluster_core import Index, InputError, Shapes
from geocluster_core.query.filters import Filters
from geocluster_core.search.living import flags_of


def records_of(properties):
    """From each id's properties."""
    return [{"type": "point", "at": [0, 0], "id": id_, "properties": own} for id_, own in properties.items()]


def index_of(properties):
    return Index.build(Shapes.from_records(records_of(properties)), effort="quick")


def test_the_words_for_one_way_streets_give_a_bit_for_each_stored_row():
    forward, backward = [True, 1, 1.0, "yes", "YES", "True", "1"], [-1, -1.0, "-1", "Reverse"]
    values = [*forward, *backward, False, 0, 2, "no", "", None, [1], {"yes": 1}]
    given = [{"oneway": value} for value in values]
    index = index_of(dict(enumerate([*given, *[{}] * 300]))).edited(put=records_of(dict(enumerate(given, 1000))))
    filters, later = Filters(index.contents), index.contents.layers[1].first
    for bits, rows in [(filters.truthy("oneway"), range(7)), (filters.backward("oneway"), range(7, 11))]:
        assert np.flatnonzero(flags_of(bits, 0, 8 * len(bits))).tolist() == [*rows, *(later + row for row in rows)]
    assert filters.truthy("oneway") is filters.truthy("oneway")
    with pytest.raises(InputError, match="unknown property 'one_way'"):
        filters.truthy("one_way")
