"""The score of capitals.yaml."""


def names_the_capital(question: dict[str, str], replies: list[str]) -> dict[str, float]:
    return {"named": float(question["capital"] in replies[0])}
