"""From a repository's folder and ordinary files to a score, with no PyTorch."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tiny_repositories as tiny
from helpers import CPU, NPU, command, needs_qnn, plan_of, run_plan, save
from PIL import Image

from npubench.errors import InputError
from npubench.store import notes
from npubench.worker import tensors

FAST = ("--rounds", 1, "--iterations", 1)


def reviews(file="reviews.csv"):
    """Twelve of each kind. The float model has the last two labels wrong."""
    rows = [
        (f"{'film ' * count}{word} secret", label)
        for count in range(12)
        for word, label in (("good", "positive"), ("bad", "negative"))
    ]
    rows[-2:] = [
        (text, label) for (text, _), (_, label) in zip(rows[-2:], rows[:-3:-1], strict=True)
    ]
    with Path(file).open("w", newline="") as table:
        csv.writer(table).writerows([("text", "label"), *rows])
    return file


def rows_of(sweeps, devices=(CPU,), **more):
    """With each row's records, as `result`."""
    return list(run_plan(plan_of(sweeps, devices, **more)).all_cells.itertuples())


def summary(name):
    with Path("results", name, "summary.csv").open(encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def files_with(folder, *words):
    def content(file):
        if not zipfile.is_zipfile(file):
            return file.read_bytes()
        with zipfile.ZipFile(file) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return [file.name for file in files if any(word.encode() in content(file) for word in words)]


@needs_qnn
def test_texts_are_scored_on_the_cpu_and_the_closest_on_the_emulator():
    sweep = {"model": str(tiny.sentiment()), "inputs": reviews(), "schemes": ["as_is", "a16w8"]}
    on_cpu, plain, _, quantized = rows_of([sweep], [CPU, NPU])
    assert plain.result.cell.workload.params == {"batch_size": 1, "sequence_length": 32}
    assert (plain.status, plain.task, plain.score_name) == ("ok", "classification", "accuracy")
    assert plain.score == plain.reference_score == 22 / 24
    assert (plain.score_evidence, plain.score_samples, plain.device_samples) == (
        "emulated+cpu",
        24,
        8,
    )
    assert (on_cpu.score_evidence, on_cpu.device_samples) == ("measured", 24)
    # It is not scored on the six that it was calibrated on.
    assert (quantized.status, quantized.same_answers, quantized.answers) == ("ok", 18, 18)
    (folder,) = Path("results/store/workloads").iterdir()
    workload = quantized.result.workload
    seen = {ids.tobytes() for (ids,) in tensors.load_calibration(folder, workload)}
    tested = {tensors.load(folder, "inputs", n)[0].tobytes() for n in workload.tested()}
    assert (len(seen), len(seen | tested)) == (6, 24)


def test_samples_that_differ_are_shown_and_not_published():
    model = tiny.sentiment()
    Path("mine.py").write_text(
        "import onnx\n"
        "def flipped(model, samples):\n"
        "    w = next(t for t in model.graph.initializer if t.name == 'w')\n"
        "    w.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(w), 'w'))\n"
        "    return model\n"
    )
    Path("texts.txt").write_text("good secret <b>\x1b[2J\nbad secret\n")
    line = ["bench", model, "--inputs", "texts.txt", "--device", "cpu", "--name", "b", *FAST]
    line += ["--scheme", "mine.py:flipped", "--advice-seconds", 0]
    printed = " ".join(command(*line).stdout.split())
    assert "0 of 2 labels agree" in printed
    assert "texts.txt:2 'bad secret' NEGATIVE (88%) POSITIVE (88%)" in printed
    assert "\x1b" not in printed
    assert summary("b")[0]["status"] == "inaccurate"
    assert command("export", "b", "results/b/shared.zip").returncode == 0
    assert files_with("results/b", "secret", "POSITIVE (") == []
    assert "../store/samples/b.html" in Path("results/b/report.html").read_text("utf-8")
    assert "secret &lt;b&gt;" in Path("results/store/samples/b.html").read_text("utf-8")
    command(*line, "--publish-samples")
    assert files_with("results/b", "secret") == ["index.html"]
    command(*line)
    assert files_with("results/b", "secret") == []


def test_photos_as_people_have_them_in_batches():
    folder = tiny.photos()
    Image.new("RGBA", (9, 9), (200, 0, 0, 255)).save(folder / "red/alpha.png")
    (folder / "red/cut.jpg").write_bytes(b"\xff\xd8\xff")
    Image.new("RGB", (640, 1), "blue").save(folder / "blue/thin.png")
    (folder / "red/gone.png").symlink_to("nowhere")
    (folder / "README.txt").write_text("mine")
    np.save(folder / "red/embeddings.npy", np.zeros(3))
    sweep = {"model": str(tiny.colours()), "inputs": str(folder), "params": {"batch": [1, 5]}}
    for row in rows_of([sweep]):
        assert (row.status, row.score_samples, row.score) == ("ok", 14, 1)
        assert row.result.cell.workload.params["height"] == 16
        assert [f.get("count") for f in row.result.workload.preparation[1:]] == [2]


def test_the_key_follows_the_files_and_their_labels():
    Path("mine.py").write_text("def prepare(image): ...")
    save(Path("m.onnx"), tiny.colour_model("float[1, 3, 8, 8] x"))
    folder = tiny.photos()

    def key():
        sweep = {"model": "m.onnx", "inputs": "photos", "processor": "mine.py:prepare"}
        return plan_of([sweep]).cells[0].workload

    keys = [key()]
    (folder / "notes.md").touch()
    assert key() == keys[0]
    (folder / "red/private_0.png").rename(folder / "blue/moved.png")
    keys.append(key())
    Image.new("RGB", (4, 4)).save(folder / "blue/moved.png")
    keys.append(key())
    Image.new("RGB", (4, 4)).save(folder / "green/new.png")
    assert len({*keys, key()}) == 4


def test_a_bare_file_takes_a_function_or_a_repositorys_processor():
    save(Path("bare.onnx"), tiny.colour_model("float[1, 3, 8, 8] x"))
    Path("mine.py").write_text(
        "import numpy as np\n"
        "def prepare(image):\n"
        "    return np.asarray(image.resize((8, 8)), 'f').transpose(2, 0, 1) / 255\n"
    )
    sweep = {"model": "bare.onnx", "inputs": str(tiny.photos())}
    with pytest.raises(InputError, match="--processor"):
        plan_of([sweep])
    own = sweep | {"processor": "mine.py:prepare"}
    assert plan_of([own]).settings.gate.min_snr_db == 25
    sweeps = [own, own | {"task": "classification"}, own | {"task": "object-detection"}]
    plain, scored, unfit, named = rows_of([*sweeps, sweep | {"processor": str(tiny.colours())}])
    assert (plain.status, plain.result.check.accuracy.task) == ("ok", None)
    assert (scored.score_name, scored.score, scored.answers) == ("label agreement", 1, 12)
    assert unfit.status == "failed"
    assert "'logits' [1, 3]" in unfit.reason
    assert (named.score_name, named.score) == ("accuracy", 1)


def test_the_classes_are_the_models_own_and_no_file_name_or_message_is_published():
    tiny.photos()
    tiny.with_image_processor(tiny.with_config("base", "ViTModel", "abc", "vit"))
    Path("mine.py").write_text("def prepare(image): raise KeyError('pri' + 'vate_word')")
    line = ["bench", tiny.colours(), "--inputs", "photos/*/*.png", "--device", "cpu", *FAST]
    command(*line, "--processor", "base", "--name", "good")
    assert [(row["score_name"], row["score"]) for row in summary("good")] == [("accuracy", "1")]
    sizes = "--dim", "height=8", "--dim", "width=8"
    command(*line, *sizes, "--processor", "mine.py:prepare", "--name", "bad")
    assert "KeyError on line 1" in summary("bad")[0]["reason"]
    assert files_with("results/good", "private_") == files_with("results/bad", "private_") == []


def test_entities_are_found_by_the_tokenizers_offsets():
    Path("texts.txt").write_text("Anna Berg in Oslo\nso " + "film " * 20 + "Oslo\n")
    sweep = {"model": str(tiny.tagger()), "inputs": "texts.txt", "params": {"sequence_length": 8}}
    (row,) = rows_of([sweep])
    assert (row.status, row.task, row.same_answers) == ("ok", "token-classification", 2)
    assert [(f.kind, f.get("count")) for f in row.result.workload.preparation[1:]] == [
        ("raw.cut", 1)
    ]


def test_sounds_of_any_rate_are_transcribed():
    for name, rate, levels in (("a.wav", 8000, [1, 0, -1]), ("b.flac", 2205, [-1, 1, 0, 0, 0, 1])):
        wave = 0.8 * np.repeat(levels, rate // 5)
        soundfile.write(name, np.stack([wave, wave], axis=1), rate)
    Path("speech.csv").write_text("file,label\na.wav,a b\nb.flac,ba b\n")
    (row,) = rows_of([{"model": str(tiny.speller()), "inputs": "speech.csv"}])
    assert (row.status, row.result.cell.workload.params, row.answers) == (
        "ok",
        {"samples": 2000},
        4,
    )
    assert (row.score_name, row.score) == ("word error rate against the labels", 1 / 4)


@needs_qnn
@pytest.mark.slow
def test_tune_divides_the_photos_and_ships_none():
    line = ["tune", tiny.colours(), "--inputs", tiny.photos(each=8), "--name", "t"]
    done = command(*line, "--scheme", "as_is,u8", "--budget", 60)
    printed = " ".join(done.stdout.split())
    assert done.returncode == 0, done.stderr
    assert "6 to calibrate on, 9 for the search, and 9 for the final test" in printed
    assert "9 of 9 labels agree on the emulator" in printed
    assert "labels agree emulated" not in printed
    assert "ratio of 20 dB and task agreement 0.99" in printed
    assert files_with("results/t", "private_", "data:image/jpeg") == []
    (folder,) = Path("results/store/workloads").iterdir()
    assert len({notes.load(folder, index)[0]["name"] for index in range(24)}) == 24
