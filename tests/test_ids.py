import os

from hypothesis import given
from hypothesis import strategies as st

from lsml_dask.ids import Lookup, escape, keys_of, unescape


@given(st.lists(st.sampled_from([b"\\", b"x", b"5c", b"e9", b"\xe9", b"\xc3\xa9", b"\xff", b"a"])).map(b"".join))
def test_any_file_name_survives_escaping(name):
    text = escape(os.fsdecode(name))
    assert os.fsencode(unescape(text.encode().decode())) == name


def test_an_exact_id_wins_and_an_ambiguous_spelling_matches_nothing():
    lookup = Lookup.of(keys_of(["caf\u00e9", "cafe\u0301", "a/1.jpg"]))
    assert lookup.find(["cafe\u0301", "caf\u00e9", "./caf\u00e9", "a\\1.jpg", "a/2.jpg"]).tolist() == [1, 0, -1, 2, -1]
