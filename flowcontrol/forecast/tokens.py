"""The concurrency detector's `tokens` and `hybrid` modes."""

from flowcontrol.epp.config import plugins
from flowcontrol.epp.config.detectors import Concurrency
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast.engines import Flight
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload

_OUTPUT_FOR_EACH_PROMPT_TOKEN = 1.5
"""The EPP's guess at the length of an answer."""
_LEVELS = 10_000
"""Saturation is rounded down to one part in this many, so that the policy is not asked anew for every token."""


class TokenCounter:
    """Counts a prompt until its first token. With addEstimatedOutputTokens, it and a guess count until the last."""

    def __init__(self, detector: Concurrency, config: Config, workload: Workload, endpoints: int) -> None:
        self._adds_output = _adds_output(detector, config)
        # The EPP knows of the cache only from a plugin that follows prefixes.
        self._sees_cache = any("prefix" in plugin.type for plugin in config.plugins.values())
        self._output_limit = round(workload.max_output_tokens or 0)
        # Both ratios are scaled to whole numbers, so that their sum can be kept up without drift.
        self._token_weight = detector.max_concurrency
        self._request_weight = detector.max_token_concurrency if detector.concurrency_mode == "hybrid" else 0
        self._full = endpoints * detector.max_concurrency * detector.max_token_concurrency
        self._requests = [0] * endpoints
        self._tokens = [0] * endpoints
        self._scores = [0] * endpoints
        self._total = 0
        self.saturation = 0.0

    def dispatched(self, flight: Flight) -> None:
        self._add(flight.endpoint, 1, self._charge(flight.request))

    def first_token(self, flight: Flight) -> None:
        if not self._adds_output:
            self._add(flight.endpoint, 0, -self._charge(flight.request))

    def finished(self, flight: Flight) -> None:
        self._add(flight.endpoint, -1, -self._charge(flight.request) if self._adds_output else 0)

    def _charge(self, request: Request) -> int:
        prompt = request.prompt_tokens - request.cached_tokens if self._sees_cache else request.prompt_tokens
        if not self._adds_output:
            return prompt
        # Go rounds halves up.
        guess = int(_OUTPUT_FOR_EACH_PROMPT_TOKEN * request.prompt_tokens + 0.5)
        return prompt + min(guess, self._output_limit or request.output_tokens or guess)

    def _add(self, endpoint: int, requests: int, tokens: int) -> None:
        self._requests[endpoint] += requests
        self._tokens[endpoint] += tokens
        by_requests = self._requests[endpoint] * self._request_weight
        by_tokens = self._tokens[endpoint] * self._token_weight
        score = by_requests if by_requests > by_tokens else by_tokens
        self._total += score - self._scores[endpoint]
        self._scores[endpoint] = score
        self.saturation = self._total * _LEVELS // self._full / _LEVELS


def _adds_output(detector: Concurrency, config: Config) -> bool:
    producer = config.plugins.get(detector.in_flight_load_producer_name or plugins.LOAD_PRODUCER)
    return producer is not None and producer.written.get("addEstimatedOutputTokens") is True
