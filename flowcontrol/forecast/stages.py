"""A pool that prefills on some endpoints and decodes on others."""

import math
import random
from collections import Counter
from collections.abc import Mapping

from flowcontrol.epp.builds import Build, Series
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast.engines import Flight, Listener
from flowcontrol.forecast.servers import Servers
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload


class TwoStages:
    """Stands in for `Servers`. The EPP picks both endpoints at once, and counts the request on each from then on."""

    def __init__(
        self, workload: Workload, config: Config, build: Build, chance: random.Random, on_finish: Listener
    ) -> None:
        self._prefill = Servers(workload, "prefill", config, chance, self._prefilled)
        self._decode = Servers(workload, "decode", config, chance, on_finish)
        self._gates_by_stage = Series.STAGES in build.series
        self._answers: dict[int, Flight] = {}
        """The flight on a decode endpoint, by the identity of the one that prefills for it."""
        self.saturation = 0.0
        self.next_event = math.inf

    def batches(self) -> Counter[int]:
        return self._decode.batches()

    def token_gaps(self) -> Mapping[float, int]:
        return self._decode.token_gaps()

    def admit(self, request: Request, now: float, deadline: float) -> None:
        prompt = self._prefill.reserve(request._replace(output_tokens=1), now, deadline)
        self._answers[id(prompt)] = self._decode.reserve(request, now, deadline)
        self._prefill.hand_over(prompt, now)
        self._update()

    def advance(self) -> None:
        (self._prefill if self._prefill.next_event == self.next_event else self._decode).advance()
        self._update()

    def _prefilled(self, prompt: Flight) -> None:
        answer = self._answers.pop(id(prompt))
        answer.earlier_wait = prompt.started - prompt.received
        self._decode.hand_over(answer, prompt.finished)

    def _update(self) -> None:
        prefill, decode = self._prefill, self._decode
        self.next_event = prefill.next_event if prefill.next_event < decode.next_event else decode.next_event
        if self._gates_by_stage:
            self.saturation = prefill.saturation if prefill.saturation > decode.saturation else decode.saturation
        else:
            filled = prefill.saturation * prefill.endpoints + decode.saturation * decode.endpoints
            self.saturation = filled / (prefill.endpoints + decode.endpoints)
