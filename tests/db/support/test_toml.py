import tracemalloc

import pytest

from db.support.errors import UserError
from db.support.toml import read_table

HOSTILE = {
    "deep lists": ("a = " + "[" * 5000 + "]" * 5000, "over 16 deep"),
    "lists that the parser can follow": ("a = " + "[" * 99 + "]" * 99, "over 16 deep"),
    "deep tables": ("a = " + "{a = " * 5000 + "1" + "}" * 5000, "over 16 deep"),
    "a dotted key": ("a" + ".a" * 20_000 + " = 1", "over 16 deep"),
    "a quoted dotted key": ("a" + ' . "\\"" . \'b\'' * 9000 + " = 1", "over 16 deep"),
    "a dotted heading": ("[a" + ".a" * 20_000 + "]", "over 16 deep"),
    "a long number": ("a = " + "1" * 5000, "over 18 digits"),
    "a long hexadecimal number": ("a = [0x" + "f" * 5000 + "]", "over 18 digits"),
    "a large file": ("#" * (2 << 20), "over 1 MB"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_file_past_a_limit_is_refused_in_little_memory(tmp_path, case):
    text, cause = HOSTILE[case]
    (path := tmp_path / "a.toml").write_text(text)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=cause):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_a_file_from_notepad_with_a_long_line_of_decimals_is_read(tmp_path):
    rates = [number + 0.5 for number in range(254)]
    (path := tmp_path / "a.toml").write_bytes(f"\ufeff[a.b]\r\nrates = {rates}\r\n".encode())
    assert read_table(path) == {"a": {"b": {"rates": rates}}}
