from pathlib import Path

import pytest
from helpers import plan_of
from tiny_decoders import write_checkpoint, write_tokenizer

from npubench.errors import CellError
from npubench.worker import tensors
from npubench.worker.decoder.prepare import prepare_workload
from npubench.worker.jobs import PrepareJob

# A passage has 95 tokens here, and each character is one.
TEXT = "It was a bright cold morning, and the NPU was idle. " * 2
ROLES = ["inputs", "calibration"]


def passages(role, *texts, **stored):
    write_tokenizer(write_checkpoint("m"), **stored)
    names = [f"{index}.txt" for index in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        Path(name).write_bytes(text)
    sweep = {"llm": "m", "params": {"context": 96, "chunk": 8}, role: names}
    spec, folder = plan_of([sweep]).cells[0].cell.workload, Path("workload")
    folder.mkdir()
    list(prepare_workload(PrepareJob(spec=spec, folder=folder, max_samples=3)))
    return ["".join(chr(32 + t) for t in tokens) for (tokens,) in tensors.load_all(folder, role)]


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_that_fits_is_read_whole(role, encoding):
    assert "".join(passages(role, TEXT.encode(encoding))) == TEXT


def test_a_tokenizers_stored_truncation_and_padding_are_not_applied():
    cut = {"max_length": 8, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    pad = {"strategy": {"Fixed": 190}, "direction": "Left", "pad_to_multiple_of": None}
    pad |= {"pad_id": 1, "pad_type_id": 0, "pad_token": "!"}
    assert "".join(passages("inputs", TEXT.encode(), truncation=cut, padding=pad)) == TEXT


@pytest.mark.parametrize("role", ROLES)
def test_a_long_first_file_does_not_hide_the_next(role):
    read = passages(role, b"a" * 1_100_000, b"b" * 500)
    assert (set(read[0]), set(read[-1][-95:])) == ({"a"}, {"b"})


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (b"hi", "gives 2 of the 95 tokens"),
        (TEXT[:94].encode(), "gives 94 of the 95 tokens"),
        (f"{TEXT}café".encode("cp1252"), "0.txt is not UTF-8"),
        (TEXT.encode("utf-16-le"), "0.txt holds NUL bytes"),
    ],
    ids=["two letters", "under a passage", "cp1252", "utf-16 with no mark"],
)
def test_what_is_no_text_or_too_short_is_refused(role, text, said):
    with pytest.raises(CellError, match=said):
        passages(role, text)
