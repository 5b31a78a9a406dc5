"""The sizes of requests, drawn at random."""

import math
import random
from functools import lru_cache
from statistics import NormalDist, fmean
from typing import NamedTuple

from flowcontrol.forecast.limits import MAX_TOKENS
from flowcontrol.forecast.trace import Request

_QUANTILES = 2048
"""Token counts are picked from this many, which is several times quicker than working each one out."""


class Lengths(NamedTuple):
    """The tokens of a mean request."""

    prompt: float
    output: float
    cached: float = 0

    @property
    def prefilled(self) -> float:
        return max(1.0, self.prompt - self.cached)


class Shape:
    """Requests with log-normal service times and token counts. A mean of 0 is a size that is not known."""

    def __init__(
        self,
        *,
        service_seconds: float,
        service_cv: float,
        prompt_tokens: float,
        output_tokens: float,
        tokens_cv: float,
        cached_share: float,
        request_bytes: int,
    ) -> None:
        self.service_seconds = service_seconds
        self.lengths = Lengths(prompt_tokens, output_tokens, prompt_tokens * cached_share)
        self._cached_share = cached_share
        self._request_bytes = request_bytes
        self._service_sigma = _sigma(service_cv)
        self._service_mu = math.log(service_seconds) - self._service_sigma**2 / 2 if service_seconds else 0.0
        self._prompts = _token_counts(prompt_tokens, tokens_cv)
        self._outputs = _token_counts(output_tokens, tokens_cv)
        self._tokens_vary = bool(tokens_cv)

    def draw(
        self, chance: random.Random, second: float, priority: int, tenant: str, *, is_awaited: bool = False
    ) -> Request:
        service_seconds = 0.0
        if self.service_seconds:
            service_seconds = math.exp(chance.gauss(self._service_mu, self._service_sigma))
        if self._tokens_vary:
            prompt = self._prompts[int(chance.random() * _QUANTILES)]
            output = self._outputs[int(chance.random() * _QUANTILES)]
        else:
            prompt, output = self._prompts[0], self._outputs[0]
        cached = int(prompt * self._cached_share)
        return Request(
            second, priority, service_seconds, self._request_bytes, tenant, prompt, output, is_awaited, cached
        )


@lru_cache(maxsize=256)
def _token_counts(mean: float, cv: float) -> tuple[int, ...]:
    """Evenly spaced quantiles, scaled to have the mean."""
    if not cv:
        return (round(mean),)
    if not mean:
        return (0,) * _QUANTILES
    normal = NormalDist(sigma=_sigma(cv) or math.ulp(1))
    factors = [math.exp(normal.inv_cdf((index + 0.5) / _QUANTILES)) for index in range(_QUANTILES)]
    scale = mean / fmean(factors)
    return tuple(min(max(1, round(scale * factor)), MAX_TOKENS) for factor in factors)


def _sigma(cv: float) -> float:
    """The standard deviation of the normal distribution whose exponential has this spread."""
    return math.sqrt(math.log1p(cv**2))
