"""A transformers tokenizer as GGUF describes it, for the kinds that llama.cpp can match."""

import json
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.models.interface import user_message
from cooptune.models.local.chat import ChatFormat

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_THE_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_CASED = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|"
)
_SPLITTERS: dict[tuple[str, ...], str] = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_CONTRACTIONS + r"\p{N}" + _THE_REST, "ByteLevel"): "qwen2",
    (_CONTRACTIONS + r"\p{N}{1,3}" + _THE_REST, "ByteLevel"): "llama-bpe",
    (_CASED + r"\p{N}" + _THE_REST.replace(r"[\r\n]*", r"[\r\n/]*"), "ByteLevel"): "tekken",
}
"""llama.cpp knows each way of cutting text into words by a name."""


def begins_with_bos(chat: ChatFormat) -> bool:
    """Whether its prompts do. A server then adds that token itself."""
    first, *rest = chat.prompt_ids(user_message("Hello."))
    # Some tokenizers give that name to the mark that every turn begins with.
    return first == chat.tokenizer.bos_token_id and first not in rest


class Vocabulary:
    """The tokens of a model with `size` embeddings. Any other kind of tokenizer is refused."""

    def __init__(self, chat: ChatFormat, size: int) -> None:
        self._chat, self._size = chat, size
        described = json.loads(chat.tokenizer.backend_tokenizer.to_str())
        self._model, self._added = described["model"], described["added_tokens"]
        whole = described["pre_tokenizer"] or {}
        steps = whole.get("pretokenizers", [whole])
        ways = tuple(step.get("pattern", {}).get("Regex") or step.get("type") for step in steps)
        self._splitter = _SPLITTERS.get(ways)
        is_sentencepiece = self._model.get("byte_fallback") and ways in [("Metaspace",), (None,)]
        if self._model["type"] != "BPE" or not (self._splitter or is_sentencepiece):
            raise CooptuneError(
                "This model's tokenizer is not of a kind that cooptune writes as GGUF: Mistral's, "
                "Llama's, Qwen's or SmolLM's. Export it with no --format, and give that folder to "
                "llama.cpp's convert_hf_to_gguf.py."
            )

    def write(self, writer: Any) -> None:
        from gguf import TokenType

        tokenizer = self._chat.tokenizer
        tokens = [f"[PAD{number}]" for number in range(self._size)]
        kinds = [TokenType.UNUSED] * self._size
        for token, number in self._model["vocab"].items():
            is_byte = not self._splitter and len(token) == 6 and token.startswith("<0x")
            tokens[number], kinds[number] = token, TokenType.BYTE if is_byte else TokenType.NORMAL
        for added in (each for each in self._added if each["id"] < self._size):
            tokens[added["id"]] = added["content"]
            kinds[added["id"]] = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
        writer.add_token_list(tokens)
        writer.add_token_types(kinds)
        writer.add_tokenizer_model("gpt2" if self._splitter else "llama")
        writer.add_tokenizer_pre(self._splitter or "default")
        if self._splitter:
            writer.add_token_merges([" ".join(pair) for pair in self._model["merges"]])
        else:
            self._write_as_sentencepiece(writer, tokens)
        writer.add_chat_template(self._chat.template)
        writer.add_add_bos_token(begins_with_bos(self._chat))
        if tokenizer.bos_token_id is not None:
            writer.add_bos_token_id(tokenizer.bos_token_id)
        writer.add_eos_token_id(tokenizer.eos_token_id)
        writer.add_eot_token_id(self._chat.end_of_turn)

    def _write_as_sentencepiece(self, writer: Any, tokens: list[str]) -> None:
        """llama.cpp makes the merge with the highest score, and transformers the earliest."""
        merges, tokenizer = self._model["merges"], self._chat.tokenizer
        earliest = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_token_scores([-float(earliest.get(token, len(merges))) for token in tokens])
        after_a_mark = tokenizer.tokenize(f"{tokenizer.eos_token}a")[1]
        writer.add_add_space_prefix(after_a_mark != "a")
