import time

import pytest
from profile_samples import HEADER, LOGCAT, NCNN, VELA_CONSOLE

from npubench.config import limits
from npubench.errors import InputError
from npubench.importers.text import CHUNK, REACH

CHATTER = "12-25 10:00:00.1  77  77 I wifi: Replacing the min buffer of a layer\n"


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MOST_FILE_BYTES", 100)
    with pytest.raises(InputError, match=f"has {len(LOGCAT)}.* bytes, and the limit is 100"):
        read(LOGCAT.replace("\n", " "))


@pytest.mark.parametrize("sample", [LOGCAT, NCNN, VELA_CONSOLE], ids=["litert", "ncnn", "vela"])
def test_a_log_reads_the_same_wherever_a_chunk_ends(sample, read):
    expected, chatter = read(sample), CHATTER * (CHUNK // len(CHATTER))
    for edge in (CHUNK, CHUNK - REACH):
        for shift in range(1, len(sample), 41):
            assert read(chatter[: edge - shift - 1] + "\n" + sample + CHATTER * 40) == expected


def test_a_message_is_found_within_one_giant_line(read):
    start, filler = time.process_time(), "a" * (3 * CHUNK)
    reading = read(f"{filler} {LOGCAT.splitlines()[1]} {filler}")
    assert (reading.device_ops, reading.cpu_ops) == (10, 3)
    assert read(f"{filler} {NCNN.splitlines()[1]} {filler}").latency_ms == 2
    with pytest.raises(InputError, match="a line has over"):
        read(HEADER + filler)
    with pytest.raises(InputError, match="unknown format"):
        read(filler)
    assert time.process_time() - start < 5


def test_a_deeply_nested_trace_is_refused_without_a_traceback(read):
    with pytest.raises(InputError, match="can't be read"):
        read('[{"cat": "Node", "args": ' + "[" * 200_000)


def test_no_break_spaces_and_colour_codes_change_no_log(read):
    assert read(NCNN.replace(" ", "\xa0")) == read(NCNN)
    assert read(NCNN.replace(" a ", " \x1b[32ma\x1b[0m ")) == read(NCNN)
