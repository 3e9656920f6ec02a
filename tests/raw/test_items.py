"""Raw data is listed and decoded as people have it."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from npubench.errors import InputError
from npubench.worker.raw import items, media
from npubench.worker.raw.items import Item
from npubench.worker.raw.samples import split


def listed(name, data, medium="text"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return items.read([Path(name)], medium)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_is_read_as_a_spreadsheet_saves_it(encoding, end, separator):
    rows = [[], ["id", " Text", "LABEL"], ["1", '"Café, ""très"" bon;"', "1"], ["", "", ""]]
    rows.append(["2", "=1+1", ""])
    data = "".join(separator.join(row) + end for row in rows).encode(encoding)
    read = listed("a.csv", data)
    assert [(item.text, item.label) for item in read] == [('Café, "très" bon;', "1"), ("=1+1", "")]
    assert read[0].name == "a.csv:3"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.txt", "\n Who?\tAnna did.\n\n"),
        ("a.csv", "question,context\nWho?,Anna did.\n"),
        ("a.csv", "question,sentence\nWho?,Anna did.\n"),
        ("a.csv", "text,query\nAnna did.,Who?\n"),
        ("a.csv", "My questions\n\ntext,text_pair\nWho?,Anna did.\n"),
        ("a.jsonl", '{"text": "Who?", "text_pair": "Anna did.", "label": null}\n\n'),
    ],
)
def test_a_second_text(name, data):
    assert [(i.text, i.pair, i.label) for i in listed(name, data, items.PAIR)] == [
        ("Who?", "Anna did.", "")
    ]


def test_a_line_keeps_its_commas_and_quotes():
    lines = ['"Well, no', "so\u2028what", "a\ttab", "très\0"]
    assert [item.text for item in listed("a.txt", "\n".join(lines))] == lines
    assert listed("a.csv", "text\nwell, no\n")[0].text == "well, no"
    assert listed("a.tsv", 'sentence\tlabel\n"Well" she said\t1\n')[0].text == '"Well" she said'


@pytest.mark.parametrize(
    ("name", "data", "medium", "cause"),
    [
        ("a.csv", "review,stars\ngood,5\n", "text", "a.csv has no column 'text'.* 'review,stars'"),
        ("a.csv", "text,label\nwell, no,1\n", "text", "a.csv:2 .* more fields"),
        ("a.csv", 'text,label\n"open,1\nnext,0\n', "text", "a.csv:3 can't be read"),
        ("a.jsonl", '{"text": "a"}\n[1]\n', "text", "a.jsonl:2 is no JSON object"),
        ("a.jsonl", '{"text": ["a", "b"]}\n', "text", "a.jsonl:1 .* 'text'. Give one value"),
        ("a.txt", "\n \n", "text", "takes texts, and there are none in a.txt"),
        ("a.csv", "file\ngone.jpg\n", "image", "a.csv:2 names 'gone.jpg'"),
        ("a.png", "x", "text", "takes texts, and there are none in a.png"),
    ],
)
def test_bad_data_is_refused_with_its_place(name, data, medium, cause):
    with pytest.raises(InputError, match=cause):
        listed(name, data, medium)


def test_a_folder_gives_its_media_with_the_sub_folders_as_labels():
    names = ["top.JPG", "cat/a.png", "cat/2024/b.webp", "cat/._a.png", "cat/notes.txt", ".x/c.png"]
    for name in [*names, "Thumbs.db", "__MACOSX/cat/._a.png"]:
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", name).touch()
    read = items.read([Path("d")], "image")
    assert {i.name: i.label for i in read} == dict(zip(names, ["", "cat", "cat"], strict=False))


def test_linked_folders_are_followed_once():
    for name in ("d/cat", "elsewhere"):
        Path(name).mkdir(parents=True)
        Path(name, "a.png").touch()
    Path("d/dog").symlink_to(Path("elsewhere").absolute())
    Path("d/cat/loop").symlink_to(Path("d").absolute())
    assert [item.name for item in items.read([Path("d")], "image")] == ["cat/a.png", "dog/a.png"]


def test_a_table_names_files_beside_itself():
    Path("d/in").mkdir(parents=True)
    Path("d/in/a.wav").touch()
    (item,) = listed("d/a.csv", "file,text\nin\\a.wav,hello there\n", "sound")
    assert (item.file, item.label) == (Path("d/in/a.wav"), "hello there")


def test_a_photo_is_turned_upright():
    stored, exif = Image.new("RGB", (40, 20), "blue"), Image.Exif()
    stored.paste("red", (0, 0, 20, 20))
    exif[0x0112] = 6
    stored.save("a.jpg", exif=exif)
    upright = media.image(Path("a.jpg"))
    assert upright.size == (20, 40)
    assert upright.getpixel((10, 5))[0] > 200 > upright.getpixel((10, 35))[0]


@pytest.mark.parametrize(
    ("picture", "name", "colour"),
    [
        (Image.new("L", (4, 4), 90), "a.png", (90, 90, 90)),
        (Image.new("I;16", (4, 4), 90 * 257), "a.png", (90, 90, 90)),
        (Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "a.png", (255, 255, 255)),
        (Image.new("LA", (4, 4), (9, 255)), "a.png", (9, 9, 9)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "a.tif", (255, 0, 0)),
    ],
)
def test_every_kind_of_pixel_becomes_rgb(picture, name, colour):
    picture.save(name)
    assert media.image(Path(name)).getpixel((0, 0)) == colour


@pytest.mark.parametrize(("name", "rate"), [("a.wav", 44100), ("a.flac", 8000)])
def test_a_sound_gets_one_channel_at_the_models_rate(name, rate):
    tone = np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    soundfile.write(name, np.stack([0.8 * tone, 0.2 * tone], axis=1), rate)
    wave, _ = media.sound(Path(name), 16000)
    right = 0.5 * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
    np.testing.assert_allclose(wave[100:-100], right[100:-100], atol=0.01)


@pytest.mark.parametrize("decode", [media.image, media.sound])
def test_a_damaged_file_is_unreadable(decode):
    Path("a").write_bytes(b"RIFF and no more")
    with pytest.raises(media.UnreadableError):
        decode(Path("a"))


@pytest.mark.parametrize(
    ("count", "holds_out", "sizes"),
    [
        (48, True, [18, 18, 12]),
        (48, False, [36, 0, 12]),
        (3, True, [2, 1, 0]),
        (1, True, [1, 0, 0]),
    ],
)
def test_the_sides_of_a_split_share_no_sample_and_no_copy_of_one(count, holds_out, sizes):
    twice = [Item(f"{n}", text=f"text {n % count}") for n in range(2 * count)]
    sides = vars(split(twice, calibrates=True, holds_out=holds_out)).values()
    texts = [{item.text for item in side} for side in sides]
    assert list(map(len, texts)) == sizes
    assert len(set().union(*texts)) == count
