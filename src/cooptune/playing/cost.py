"""What a run would ask of a model, worked out without one."""

from dataclasses import dataclass

from cooptune.memory.policies import own_calls
from cooptune.models.prompt_length import estimate_tokens
from cooptune.playing.config import PlayConfig
from cooptune.playing.match import plan_matches


@dataclass(frozen=True)
class Cost:
    calls: int
    prompt_tokens: int
    most_new_tokens: int

    def __str__(self) -> str:
        return (
            f"{self.calls:,} calls, reading about {self.prompt_tokens:,} tokens and writing at "
            f"most {self.most_new_tokens:,}"
        )


def play_cost(config: PlayConfig) -> Cost:
    calls = tokens = new_tokens = 0.0
    for match in plan_matches(config.model_copy(update={"seeds": 1})):
        for seat in match.model_seats:
            pasts = range(config.opening, match.last_round)
            shown = [min(past, match.window_length(seat)) for past in pasts]
            bare = estimate_tokens(match.sample_prompt(seat, 0))
            per_line = (estimate_tokens(match.last_prompt(seat)) - bare) / max(shown[-1], 1)
            # A policy's own call is taken to read as much as the decision's.
            memory, decisions = match.memory(seat), config.seeds * config.rounds
            extra = own_calls(memory)
            calls += decisions * (1 + extra)
            tokens += config.seeds * (1 + extra) * (bare * len(shown) + per_line * sum(shown))
            new_tokens += decisions * (config.max_new_tokens + extra * memory.max_new_tokens)
    return Cost(round(calls), round(tokens), round(new_tokens))
