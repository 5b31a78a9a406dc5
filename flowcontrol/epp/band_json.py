"""A band's gate and limits as the API and the commands spell them. Keys may be added, never renamed."""

from typing import Any

from flowcontrol.epp.config.model import QueueLimits
from flowcontrol.epp.gate import Gate


def gate(each: Gate) -> dict[str, Any]:
    return {
        "priority": each.priority,
        "ceiling": each.ceiling,
        "state": each.state,
        "open_fraction": each.open_fraction,
        "room": each.room,
    }


def limits(each: QueueLimits) -> dict[str, Any]:
    return {"max_requests": each.requests.value, "max_bytes": each.bytes.value, "ttl_seconds": each.ttl.value}
