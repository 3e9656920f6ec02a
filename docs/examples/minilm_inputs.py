"""Write test.npz and calibration.npz for MiniLM: one array for each input, one row per sentence."""

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

# Model-written. Use text like that which your application will see.
CALIBRATION = [
    "The ferry leaves at seven, unless the fog is too thick.",
    "Could you send me last month's figures?",
    "Add the onions and stir until they are soft and golden.",
    "The update fixes a crash that happened when the disk was full.",
    "Nobody in the village remembered who had planted the oak.",
    "Shares fell sharply after the company cut its forecast.",
    "Take one tablet twice a day, with food.",
    "Why is the sky red at sunset?",
    "Our team lost in extra time, for the third year in a row.",
    "The flat has two bedrooms, a small balcony and no lift.",
    "Great service, would order again!",
    "Glaciers carve valleys as they creep downhill over thousands of years.",
]
TEST = [
    "Is there a bus from the airport to the old town?",
    "The court will hear the appeal in March.",
    "My phone no longer charges when the screen is on.",
    "Bees find their way home by the angle of the sun.",
]

file = hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
tokenizer = Tokenizer.from_file(file)
tokenizer.no_padding()
# Long texts too, so that the calibration sees the later positions.
paragraphs = [" ".join(CALIBRATION[:6]), " ".join(CALIBRATION[6:])]
for name, texts in {"test": TEST, "calibration": CALIBRATION + paragraphs}.items():
    ids = np.zeros((len(texts), 128), np.int64)
    for row, text in zip(ids, texts, strict=True):
        tokens = list(tokenizer.encode(text).ids)
        row[: len(tokens)] = tokens
    np.savez(name, input_ids=ids, attention_mask=ids > 0, token_type_ids=np.zeros_like(ids))
    print(f"Wrote {name}.npz, with {len(texts)} samples.")
