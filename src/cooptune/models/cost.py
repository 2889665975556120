"""What calls to a model would take, in tokens and in money."""

from dataclasses import dataclass, replace

from cooptune.models.config import ModelConfig


@dataclass(frozen=True)
class Cost:
    """An estimate of the calls, tokens and money that some work would take."""

    calls: int
    prompt_tokens: int
    most_new_tokens: int
    dollars: tuple[float, float] | None = None
    """For the reading alone, and with the longest replies too. None unless a model has a price."""

    def priced(self, model: ModelConfig) -> "Cost":
        if not (price := model.price):
            return self
        most = price.of_tokens(self.prompt_tokens, self.most_new_tokens)
        return replace(self, dollars=(price.of_tokens(self.prompt_tokens, 0), most))

    def __add__(self, other: "Cost") -> "Cost":
        known = [each.dollars for each in (self, other) if each.dollars]
        return Cost(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.most_new_tokens + other.most_new_tokens,
            (sum(low for low, _ in known), sum(high for _, high in known)) if known else None,
        )

    def __str__(self) -> str:
        money = f", for {' to '.join(map(dollars, self.dollars))}" if self.dollars else ""
        return (
            f"{self.calls:,} calls, reading about {self.prompt_tokens:,} tokens and writing at "
            f"most {self.most_new_tokens:,}{money}"
        )


def dollars(amount: float) -> str:
    """An amount of money as text. A small one keeps four decimals."""
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"
