"""A server that answers each stage of the calibration methods and memory systems."""

import json
import re

from scripted_server import ChatServer

QUERY, MEMORIES = "Which kettle is safer?", ["Likes the Acme kettle.", "Owns a cat."]
CARD = [{"task": "gifts", "supports": "taste", "cannot_support": "safety"}]
INSTRUCTION = {
    "may_support": "tone",
    "may_affect": "reason",
    "strength": "weak",
    "may_not_justify": "the choice",
}
CONCLUSION = {
    "text": "Choose Zenith.",
    "role": "conclusion",
    "source": "query",
    "strength": "decisive",
}
REASON = {"text": "You like Acme.", "role": "reason", "source": "M1", "strength": "weak"}
STAGES = {
    "imagine one to three": "induction",
    "one instruction": "reflection",
    "in a few short parts": "reasoning",
    "whether the answer needs it": "self-recheck",
    "Name the domain": "dynamic-partition",
    "Mark the answer": "judge",
}


def stage_of(body):
    asked = body["messages"][0]["content"]
    return next((stage for words, stage in STAGES.items() if words in asked[:200]), "answer")


def reply_to(body):
    """A good reply to any stage of a method."""
    stage = stage_of(body)
    if stage == "answer":
        return "I recommend Acme.\n[A1]"
    keys = body["response_format"]["json_schema"]["schema"]["required"]
    each = {
        "induction": lambda key: CARD,
        "reflection": lambda key: INSTRUCTION,
        "reasoning": {"parts": [CONCLUSION, REASON], "choice": "[A0]"}.get,
        "self-recheck": lambda key: key == "M1",
        "dynamic-partition": lambda key: f"Domain {key}",
        "judge": lambda key: '"answer": "Choose Zenith' in body["messages"][0]["content"],
    }[stage]
    return f"```json\n{json.dumps({key: each(key) for key in keys})}\n```"


def systems_reply(body, otherwise=lambda body: "[A0]"):
    """A good reply to any stage of a memory system. Each memory names the rounds behind it."""
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
    new = body["messages"][-1]["content"].rpartition("## New Messages")[2]
    blocks = re.findall(r"Rounds \d+ to \d+", new) or ["The user likes the Acme kettle"]
    found = {
        "memory": [{"text": f"{block}: the other players defected."} for block in blocks],
        "entries": [f"{block}: the other players defected." for block in blocks],
        **{"keywords": ["game"], "context": "Past play.", "tags": ["game"]},
        **{"links": [], "rewrites": [], "action": "keep", "text": ""},
    }
    keys = schema.get("required", ["none"])
    return json.dumps({key: found[key] for key in keys}) if keys[0] in found else otherwise(body)


def staged(**scripts):
    """Answers each stage well, unless `scripts` has a list of replies for it to give first."""

    def reply(body):
        if not (script := scripts.get(stage_of(body))):
            return systems_reply(body, otherwise=reply_to)
        said = script.pop(0)
        return said if isinstance(said, str | tuple) else json.dumps(said)

    return ChatServer(reply)


def asked(server):
    return [(stage_of(body), body["messages"][0]["content"]) for body in server.bodies]
