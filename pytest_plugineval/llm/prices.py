"""What a reply cost."""

import re

from ..text import Json


def price(model: str, usage: Json) -> float | None:
    """In US dollars at list price, or None for a model that the price table lacks."""
    import genai_prices

    # Bedrock and Vertex wrap the same ids: us.anthropic.ID-v1:0 and ID@DATE.
    found = re.search(r"claude-[\w.-]+?(?=-v\d|@|\[|$)", model)
    counts = {"input_tokens": 0, "output_tokens": 0} | {k: v for k, v in usage.items() if v}
    try:
        reply = {"model": found[0] if found else model, "usage": counts}
        extracted = genai_prices.extract_usage(reply, provider_id="anthropic")
        return float(extracted.calc_price().total_price)
    except LookupError:
        return None


def is_priced(model: str) -> bool:
    """Whether the price table has this model."""
    return price(model, {}) is not None
