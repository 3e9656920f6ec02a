"""How a model writes a conversation: its chat template, and the tokens that end a turn."""

import itertools
import json
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from npubench.errors import CellError
from npubench.models.decoder.config import GENERATION_FILE, TEMPLATE_FILE, TOKENIZER_CONFIG_FILE
from npubench.models.decoder.texts import Tokenizer
from npubench.models.runtime import Array, failing_as
from npubench.specs import WorkloadSpec

# For a model that was not trained to chat.
_PLAIN = (
    "{% for message in messages %}{{ message['role'] + ': ' + message['content'] + '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
# Some templates write the date. With a fixed one, every run has the same tokens.
_DAY = date(2025, 1, 1)
_ROLES = "user", "assistant"


class Chat:
    def __init__(self, spec: WorkloadSpec) -> None:
        assert spec.decoder and spec.tokenizer
        self.tokenizer = Tokenizer(spec.tokenizer, spec.decoder.vocabulary)
        self._first = spec.decoder.first_token
        with failing_as("failed", "The tokenizer's settings can't be read: {cause}."):
            given = {path.name: path.read_bytes() for path in spec.chat_files}
            self.settings: dict[str, Any] = json.loads(given.get(TOKENIZER_CONFIG_FILE, "{}"))
            own: Any = given.get(TEMPLATE_FILE, b"").decode("utf-8-sig")
            own = own or self.settings.get("chat_template")
            if isinstance(own, list):
                own = {entry["name"]: entry["template"] for entry in own}.get("default")
            self.has_template, self.template = bool(own), str(own or _PLAIN)
            self._specials = {
                key: value["content"] if isinstance(value, dict) else value
                for key, value in self.settings.items()
                if key.endswith("_token") and value
            }
            configs = (spec.file and spec.file.read_bytes(), given.get(GENERATION_FILE))
            listed = [json.loads(text).get("eos_token_id") for text in configs if text]
            listed.append(self.tokenizer.id_of(self._specials.get("eos_token", "")))
        ends = (end for own in listed for end in (own if isinstance(own, list) else [own]))
        self.ends = sorted({end for end in ends if isinstance(end, int)})

    def text(self, turns: Sequence[str]) -> str:
        """The user and the assistant take turns. After the user's, it opens the assistant's."""
        messages = [{"role": _ROLES[n % 2], "content": turn} for n, turn in enumerate(turns)]
        # With the settings of transformers. The sandbox keeps a template from running any code.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        with failing_as("failed", "The model's chat template fails: {cause}."):
            return environment.from_string(self.template).render(
                messages=messages,
                add_generation_prompt=len(turns) % 2 == 1,
                raise_exception=_refuse,
                strftime_now=_DAY.strftime,
                **self._specials,
            )

    def prompt(self, turns: Sequence[str]) -> Array:
        """Without the first token of every text, which the cache holds already."""
        tokens = self.tokenizer.encode(self.text(turns))
        return tokens[1:] if tokens[:1].tolist() == [self._first] else tokens

    def answer(self, tokens: Iterable[int]) -> str:
        """Up to the first token that ends a turn."""
        return self.tokenizer.decode(itertools.takewhile(lambda t: t not in self.ends, tokens))


def _refuse(message: str) -> NoReturn:
    raise CellError("failed", f"The model's chat template refuses a plain conversation: {message}")
