"""Write the corpus's raw data: photos, sentences, questions and speech.

    python benchmarks/corpus_data.py FOLDER

The photos are crops of those that scikit-image and scikit-learn ship, and espeak-ng speaks. A
language model wrote the texts, so their labels are model-labelled. None of it is a test set: it
serves to compare a device with the float model, and not to rank models.
"""

import csv
import itertools
import random
import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageOps

PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")
PHOTOS += ("motorcycle_right.png", "camera.png", "coins.png", "china.jpg", "flower.jpg")
REVIEWS = {
    "positive": (
        "A warm and funny film that earns its ending.",
        "The cast is superb, and the script never wastes a line.",
        "I expected little and left the cinema grinning.",
        "It is slow at first, but the last hour is wonderful.",
        "Not perfect, yet hard to dislike.",
        "The music alone is worth the ticket.",
        "She gives the best performance of her career.",
        "A small story, told with great care.",
        "Better than the book, which I did not think possible.",
        "Odd, untidy and somehow moving.",
        "My children loved it, and so did I.",
        "It does just enough with a familiar plot.",
    ),
    "negative": (
        "Dull, loud and far too long.",
        "The jokes fall flat and the plot makes no sense.",
        "I checked my watch every ten minutes.",
        "Fine actors are wasted on a lazy script.",
        "It looks lovely, but there is nothing underneath.",
        "The sequel that nobody asked for.",
        "A promising start gives way to a muddle.",
        "I have seen worse, though not this year.",
        "Even the dog looks bored.",
        "It is two hours that I will not get back.",
        "The twist is plain from the first scene.",
        "Competent, and forgotten by the car park.",
    ),
}
PEOPLE = ("Maria Okafor", "Tom Lindqvist", "Priya Nair", "Jordan Hill", "Wei Chen", "Anna Berg")
PLACES = ("Lisbon", "Nairobi", "Osaka", "Victoria", "New Orleans", "Krakow")
BODIES = ("Siemens", "the Red Cross", "Oxford University", "Shell", "Air Canada", "UNESCO")
NEWS = (
    "{person} left {body} in {year} and opened a bakery in {place}.",
    "In {year}, {body} sent {person} to {place} to repair a water pump.",
    "{person}, who grew up near {place}, has led a team at {body} since {year}.",
    "A storm in {place} delayed the talks between {person} and {body} until {year}.",
)
QUESTIONS = {"person": "Who is it about?", "place": "Which city is named?", "year": "In what year?"}
SPEECH = (
    *("the train is late again", "please close the door", "we need more bread"),
    *("she walks to the river", "turn the light off", "it will rain on monday"),
    *("call me in the morning", "the garden is very small", "bring a warm coat"),
    *("he lost his keys", "they live by the sea", "what time is it now"),
)


def facts(count):
    rng = random.Random(0)
    for template in itertools.islice(itertools.cycle(NEWS), count):
        own = {
            "person": rng.choice(PEOPLE),
            "place": rng.choice(PLACES),
            "body": rng.choice(BODIES),
        }
        own["year"] = str(rng.randrange(1990, 2025))
        yield template.format(**own), own


def write_photos(folder, count):
    import skimage.data
    import sklearn.datasets

    homes = Path(skimage.data.__file__).parent, Path(sklearn.datasets.__file__).parent / "images"
    files = [home / name for name in PHOTOS for home in homes if (home / name).exists()]
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    for number, file in zip(range(count), itertools.cycle(files)):
        photo = Image.open(file)
        width, height = (int(side * rng.uniform(0.7, 1)) for side in photo.size)
        left, top = rng.randint(0, photo.width - width), rng.randint(0, photo.height - height)
        crop = photo.crop((left, top, left + width, top + height))
        (ImageOps.mirror(crop) if rng.random() < 0.5 else crop).save(folder / f"{number:04}.jpg")


def write_table(file, header, rows):
    with file.open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows([header, *rows])


def write_all(folder):
    write_photos(folder / "photos", 48)
    reviews = [(text, label) for label, texts in REVIEWS.items() for text in texts]
    write_table(folder / "reviews.csv", ("text", "label"), reviews)
    news = list(facts(48))
    sentences = [text for text, _ in (*news[:24], *reviews)]
    (folder / "sentences.txt").write_text("\n".join(sentences), encoding="utf-8")
    kinds = itertools.cycle(QUESTIONS)
    asked = [(QUESTIONS[k], text, own[k]) for (text, own), k in zip(news, kinds, strict=False)]
    write_table(folder / "questions.csv", ("question", "context", "answer"), asked)
    queries = [f"What happened in {place}?" for place in PLACES]
    pairs = [(query, text) for n, query in enumerate(queries) for text, _ in news[8 * n :][:8]]
    write_table(folder / "passages.csv", ("query", "passage"), pairs)
    for number, words in enumerate(SPEECH):
        subprocess.run(["espeak-ng", "-w", folder / f"{number}.wav", words], check=True)
    spoken = [(f"{number}.wav", words) for number, words in enumerate(SPEECH)]
    write_table(folder / "speech.csv", ("file", "label"), spoken)


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
