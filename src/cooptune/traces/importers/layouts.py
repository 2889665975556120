"""Rows in the layouts of well-known tools, put into the columns that cooptune reads."""

from collections.abc import Mapping
from typing import Any

from cooptune.traces.importers.formats import Fault
from cooptune.traces.importers.paths import ABSENT, parsed, value_at

Fields = dict[str, Any]


FAILED = "cooptune: failed"
"""A key that marks the record of a request that got no reply."""


def in_usual_columns(row: Fields, requests: Mapping[str, Any]) -> Fields:
    """The row with `messages` or `response` added, if its layout is known.

    `requests` has the prompts of a batch's input file, by their `custom_id`.
    """
    if "custom_id" in row and (reply := _batch_reply(row)):
        name = str(row["custom_id"])
        prompt = {"prompt": requests[name]} if name in requests else {}
        return row | {"id": name} | (reply if FAILED in reply else _from_reply(reply)) | prompt
    if {"epoch", "messages"} <= row.keys() and value_at(row, "output.choices") is not ABSENT:
        return _from_inspect(row)
    if row.get("object") in ("chat.completion", "response"):
        return row | _from_reply(row)
    return row


def _batch_reply(row: Fields) -> Fields | None:
    response, result = row.get("response"), row.get("result")
    if isinstance(result, dict) and "type" in result:  # Anthropic's.
        if result["type"] != "succeeded":
            return {FAILED: True}
        return _an_object(result.get("message"))
    if isinstance(response, dict) and "body" in response:  # OpenAI's.
        if row.get("error") or response.get("status_code", 200) != 200:
            return {FAILED: True}
        return _an_object(response["body"])
    if response is None and row.get("error"):
        return {FAILED: True}
    return None


def _an_object(reply: Any) -> Fields:
    if not isinstance(reply, dict):
        raise Fault("its reply is not a JSON object")
    return reply


def _from_reply(reply: Fields) -> Fields:
    """From a chat completion, a reply of OpenAI's Responses API, or one of Anthropic's."""
    found = {"model": reply.get("model"), "output": None, "reasoning": None}
    if isinstance(choices := reply.get("choices"), list) and choices:
        reason = value_at(choices, "0.finish_reason")
        return found | {"response": choices, "finish_reason": _text_or_none(reason)}
    if "output" in reply:
        is_cut = value_at(reply, "incomplete_details.reason") == "max_output_tokens"
        return found | {"response": reply["output"], "finish_reason": "length" if is_cut else None}
    return found | {"response": reply.get("content"), "finish_reason": reply.get("stop_reason")}


def _text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _from_inspect(sample: Fields) -> Fields:
    """One sample of an Inspect log. Its `metadata` is the task's own, and may name the game."""
    if sample.get("error"):
        return {FAILED: True}
    reason = _text_or_none(value_at(sample, "output.choices.0.stop_reason"))
    metadata = sample.get("metadata")
    return {
        **({"game": metadata.get("game")} if isinstance(metadata, dict) else {}),
        **{key: sample.get(key) for key in ("epoch", "messages", "metadata", "scores", "target")},
        "id": f"{sample.get('id')}/e{sample['epoch']}",
        "model": _text_or_none(value_at(sample, "output.model")),
        "finish_reason": "length" if reason == "model_length" else reason,
    }


def batch_prompt(request: Fields) -> list[Any]:
    """The chat in one line of a batch's input file, OpenAI's or Anthropic's."""
    body = request.get("body") or request.get("params")
    messages = (body.get("messages") or body.get("input")) if isinstance(body, dict) else None
    if not isinstance(body, dict) or not messages or "custom_id" not in request:
        raise Fault("not a batch request, which has a custom_id and messages")
    chat = messages if isinstance(messages, list) else [{"role": "user", "content": messages}]
    system = body.get("system") or body.get("instructions")
    return [{"role": "system", "content": system}, *chat] if system else chat


def alpaca_chat(row: Fields) -> list[Fields]:
    """Alpaca's `history`, `instruction` and `input` as the turns before its `output`."""
    history = row.get("history") or []
    history = parsed(history) if isinstance(history, str) else history
    if not isinstance(history, list) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in history
    ):
        raise Fault("beside an instruction, history must be pairs of a question and its answer")
    turns = [turn for pair in history for turn in zip(("user", "assistant"), pair, strict=True)]
    turns += [("user", row[key]) for key in ("instruction", "input") if row.get(key)]
    return [{"role": role, "content": text} for role, text in turns]
