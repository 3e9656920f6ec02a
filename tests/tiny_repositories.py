"""Folders like those on the Hugging Face Hub, with tiny ONNX files whose answers are known."""

import json
from pathlib import Path

import numpy as np
from helpers import normal, parse, save
from PIL import Image

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = ["good", "bad", "film", "so", "anna", "berg", "oslo", "in", "who", "?"]
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
TEXT_INPUTS = "int64[batch_size, sequence_length] input_ids"


def write_json(file, **values):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(values), encoding="utf-8")


def with_config(folder, architecture, labels=(), model_type="bert", **more):
    names = {"id2label": dict(enumerate(labels))} if labels else {}
    config = {"model_type": model_type, "architectures": [architecture], **names, **more}
    write_json(Path(folder, "config.json"), **config)
    return Path(folder)


def with_tokenizer(folder):
    Path(folder, "vocab.txt").write_text("\n".join([*SPECIAL, *WORDS]), encoding="utf-8")
    write_json(Path(folder, "tokenizer_config.json"), tokenizer_class="BertTokenizer")


def table(width, **rows):
    values = np.zeros((len(SPECIAL) + len(WORDS), width), np.float32)
    for word, row in rows.items():
        values[len(SPECIAL) + WORDS.index(word)] = row
    return values


def sentiment(folder="sentiment", file="onnx/model.onnx"):
    """It is positive if a text has more of `good` than of `bad`."""
    folder = with_config(folder, "BertForSequenceClassification", ["NEGATIVE", "POSITIVE"])
    with_tokenizer(folder)
    graph = f"""g ({TEXT_INPUTS}) => (float[batch_size, 2] logits) {{
        e = Gather(table, input_ids) s = ReduceSum<keepdims=0>(e, axes) logits = MatMul(s, w) }}"""
    weights = np.eye(4, 2, dtype="f") * 2
    values = table(4, good=[0, 1, 0, 0], bad=[1, 0, 0, 0], so=[0, 0.01, 1, 0])
    save(folder / file, parse(graph, table=values, axes=[1], w=weights))
    return folder


def tagger(folder="tagger"):
    folder = with_config(folder, "BertForTokenClassification", ["O", "B-PER", "I-PER", "B-LOC"])
    with_tokenizer(folder)
    graph = f"""g ({TEXT_INPUTS}) => (float[batch_size, sequence_length, 4] logits) {{
        e = Gather(table, input_ids) logits = Add(e, b) }}"""
    values = table(4, anna=[0, 5, 0, 0], berg=[0, 0, 5, 0], oslo=[0, 0, 0, 5])
    save(folder / "model.onnx", parse(graph, table=values, b=np.float32([1, 0, 0, 0])))
    return folder


def colour_model(inputs="float[batch, 3, height, width] pixel_values"):
    """Its class is the brightest channel."""
    name = inputs.split()[-1]
    graph = f"""g ({inputs}) => (float[?, 3] logits) {{
        m = ReduceMean<keepdims=0>({name}, axes) logits = MatMul(m, w) }}"""
    return parse(graph, axes=[2, 3], w=3 * np.eye(3, dtype="f") + 0.01 * normal(3, 3))


def with_image_processor(folder, side=16):
    size = {"height": side, "width": side}
    write_json(
        Path(folder, "preprocessor_config.json"),
        image_processor_type="ViTImageProcessor",
        size=size,
    )


def colours(folder="colours"):
    folder = with_config(folder, "ViTForImageClassification", COLOURS, "vit")
    with_image_processor(folder)
    save(folder / "model.onnx", colour_model())
    return folder


def photos(folder="photos", each=4):
    """In a sub-folder for each colour, and in sizes of their own."""
    for name, colour in COLOURS.items():
        Path(folder, name).mkdir(parents=True)
        for number in range(each):
            shade = tuple(value - 20 * number if value else 10 * number for value in colour)
            picture = Image.new("RGB", (20 + 7 * number, 40 - number), shade)
            picture.save(Path(folder, name, f"private_{number}.png"))
    return Path(folder)


def with_sound_processor(folder):
    write_json(
        Path(folder, "preprocessor_config.json"),
        feature_extractor_type="Wav2Vec2FeatureExtractor",
        sampling_rate=1000,
        do_normalize=False,
    )
    write_json(Path(folder, "vocab.json"), **{"<pad>": 0, "|": 1, "A": 2, "B": 3, "<unk>": 4})
    write_json(Path(folder, "tokenizer_config.json"), tokenizer_class="Wav2Vec2CTCTokenizer")


def speller(folder="speller"):
    """For each tenth of a second, a level above 0.3 is an A, below -0.3 a B, and else a space."""
    folder = with_config(folder, "Wav2Vec2ForCTC", model_type="wav2vec2")
    with_sound_processor(folder)
    graph = """g (float[1, samples] input_values) => (float[1, ?, 4] logits) {
        f = Reshape(input_values, frames) p = MatMul(f, w) logits = Add(p, b) }"""
    weights = np.tile(np.float32([0, 0, 0.2, -0.2]), (100, 1))
    model = parse(graph, frames=[1, -1, 100], w=weights, b=np.float32([0, 6, 0, 0]))
    save(folder / "model.onnx", model)
    return folder
