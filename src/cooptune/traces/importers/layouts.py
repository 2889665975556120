"""Rows in the layouts of well-known tools, put into the columns that cooptune reads."""

from collections.abc import Mapping
from typing import Any

from cooptune.traces.importers.chats import ending_of, is_chat
from cooptune.traces.importers.paths import ABSENT, parsed, value_at
from cooptune.traces.importers.rows import Fault

Fields = dict[str, Any]


LEFT_OUT = "cooptune: left out"
"""A key that marks a record with nothing to learn from. Its value is what that is counted as."""
SAMPLE = "cooptune: sample"
"""A key for what tells the same sample in two logs."""
_FAILED = {LEFT_OUT: "requests that failed"}


def in_usual_columns(row: Fields, requests: Mapping[str, Any], splits_chats: bool) -> list[Fields]:
    """The row with `messages` or `response` added if its layout is known, or one for each chat.

    `requests` has the prompts of a batch's input file, by their `custom_id`.
    """
    if "custom_id" in row and (reply := _batch_reply(row)):
        name = str(row["custom_id"])
        prompt = {"prompt": requests[name]} if name in requests else {}
        return [row | {"id": name} | (reply if LEFT_OUT in reply else _from_reply(reply)) | prompt]
    if {"epoch", "messages"} <= row.keys() and value_at(row, "output.choices") is not ABSENT:
        return [_from_inspect(row)]
    for reply in (row, row.get("response")):  # The second is a whole answer, saved as it came.
        if isinstance(reply, dict) and _is_a_hosts_reply(reply):
            return [row | {k: v for k, v in _from_reply(reply).items() if v or k != "model"}]
    for key in ("messages", "conversations", "chats", "contents") if splits_chats else ():
        if key == "contents" and is_chat(row.get(key)):  # Gemini's name for it.
            return [{"messages": row[key]} | row]
        if isinstance(chats := row.get(key), list) and chats and all(map(is_chat, chats)):
            return [
                row | {key: None, "messages": chat} | _own_id(row, number)
                for number, chat in enumerate(chats, 1)
            ]
    return [row]


def _own_id(row: Fields, number: int) -> Fields:
    return {"id": f"{row['id']}.{number}"} if "id" in row else {}


def _is_a_hosts_reply(reply: Fields) -> bool:
    is_geminis = isinstance(value_at(reply.get("candidates"), "0.content"), dict)
    return is_geminis or reply.get("object") in ("chat.completion", "response")


def _batch_reply(row: Fields) -> Fields | None:
    response, result = row.get("response"), row.get("result")
    if isinstance(result, dict) and "type" in result:  # Anthropic's.
        if result["type"] != "succeeded":
            return _FAILED
        return _an_object(result.get("message"))
    if isinstance(response, dict) and "body" in response:  # OpenAI's.
        if row.get("error") or response.get("status_code", 200) != 200:
            return _FAILED
        return _an_object(response["body"])
    if response is None and row.get("error"):
        return _FAILED
    return None


def _an_object(reply: Any) -> Fields:
    if not isinstance(reply, dict):
        raise Fault("its reply is not a JSON object")
    return reply


def _from_reply(reply: Fields) -> Fields:
    """From a chat completion, or a reply of OpenAI's Responses API, Anthropic's or Gemini's."""
    found = {"model": reply.get("model"), "output": None, "reasoning": None}
    if isinstance(choices := reply.get("choices") or reply.get("candidates"), list):
        return found | {"response": choices, "finish_reason": ending_of(choices)}
    if "output" in reply:
        reason = _text_or_none(value_at(reply, "incomplete_details.reason")) or reply.get("status")
        if value_at(reply, "output.-1.content.0.type") == "refusal":
            reason = "refusal"
        return found | {"response": reply["output"], "finish_reason": reason}
    return found | {"response": reply.get("content"), "finish_reason": ending_of(reply)}


def _text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _from_inspect(sample: Fields) -> Fields:
    """One sample of an Inspect log. Its `metadata` is the task's own, and may name the game."""
    if sample.get("error"):
        return _FAILED
    if sample.get("invalidation"):
        return {LEFT_OUT: "samples that were invalidated"}
    metadata = sample.get("metadata")
    return {
        **({"game": metadata.get("game")} if isinstance(metadata, dict) else {}),
        **{key: sample.get(key) for key in ("epoch", "messages", "metadata", "scores", "target")},
        "id": f"{sample.get('id')}/e{sample['epoch']}",
        "model": _text_or_none(value_at(sample, "output.model")),
        "finish_reason": ending_of(value_at(sample, "output.choices")),
        SAMPLE: _text_or_none(sample.get("uuid")),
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
        raise Fault("beside an instruction, history must be JSON pairs of a question and answer")
    turns = [turn for pair in history for turn in zip(("user", "assistant"), pair, strict=True)]
    turns += [("user", row[key]) for key in ("instruction", "input") if row.get(key)]
    return [{"role": role, "content": text} for role, text in turns]
