"""List prices, from the table that genai-prices bundles."""

from .base import Price


def list_price(model: str, base_url: str) -> Price | None:
    """The price at this provider, else at the model's maker."""
    from genai_prices import Usage, calc_price

    def per_million(url: str | None, **tokens: int) -> float:
        return float(calc_price(Usage(**tokens), model, provider_api_url=url).total_price) * 1000

    for url in (base_url, None):
        try:
            plain = per_million(url, input_tokens=1000)
            written = per_million(url, input_tokens=1000, cache_write_tokens=1000)
            return Price(
                plain,
                per_million(url, output_tokens=1000),
                per_million(url, input_tokens=1000, cache_read_tokens=1000),
                written if written > plain else None,
            )
        except LookupError:
            continue
    return None
