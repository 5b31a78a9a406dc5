"""The words of flow control, each with what it means. A page explains one on hover and on focus."""

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from flowcontrol.words import UNKNOWN

register = template.Library()

_MEANINGS = {
    "band": "The requests of one priority, which share a queue. The EPP serves higher bands first.",
    "saturation": "How full the EPP judges the pool to be. 1 is full.",
    "ceiling": (
        "The saturation at which the EPP holds this band's requests back. "
        "The EPP does not export it, so Poolwatch computes it from the config."
    ),
    "EPP": "The endpoint picker. It queues the pool's requests, and chooses a model server for each.",
    "endpoints": "The model servers that can take requests: one for each port of each Ready pod.",
    "policy": "The usage limit policy, which gives each band its ceiling.",
    "detector": "The plugin that works out the pool's saturation.",
    "objective": "An InferenceObjective. A request names one in a header, and gets its priority.",
    "TTL": "How long a request may wait in the EPP's queue before it is dropped.",
    "open": "Saturation is below this band's ceiling, so its requests go straight through.",
    "throttled": "The EPP dispatches from this band on some of its cycles only.",
    "gated": "Saturation has reached this band's ceiling, or a band above it is held. Its requests have to wait.",
    "metered": "Gated, but still served: requests wait, and one is let through whenever another ends.",
    "starved": "Gated and not served: requests wait, and none was dispatched in the last minute.",
    "unknown": "There are no current figures to judge by, or the ceilings cannot be computed.",
    "ok": "Nothing is wrong, going by figures that are complete and current.",
    "warning": "The pool's worst finding is a warning: it needs a look.",
    "critical": "The pool's worst finding is critical: it needs action now.",
    "dispatched": "Requests a second that the EPP sent on to a model server, over the last minute.",
    "queued": "Requests that wait in the EPP's queue.",
    "lost": "Requests that were refused, dropped from the queue, or failed or were cut after it, in the last minute.",
    "wait": "The mean time in the EPP's queue, of the requests dispatched in the last two minutes.",
    "latency": "The mean time from a request's arrival to the end of its answer, over the last two minutes.",
    "engine queue": "The mean wait inside a model server. Its series tell no band from another.",
    "prefill": "The mean time that a model server takes over a prompt, once it has started on it.",
    "stages": "The sum of the stages. It leaves out scheduling, tokenizing and the network.",
    "first token": (
        "From a request's arrival at the EPP to its first token. It counts streamed answers only: "
        "the EPP sees any other only when it is whole."
    ),
    "first token p95": (
        "95 in 100 requests had their first token within this time. Where no answer is streamed, "
        "the first token comes with the last, and whole answers count."
    ),
    "requests": "Requests a second that were dispatched or lost, over the last minute.",
    "share lost": "Of the requests that ended in the last minute.",
    "goal": (
        "Attainment is the share of requests that kept within the goal's limit. "
        "The error budget is the misses that the goal allows over this range."
    ),
    "GPUs": "What the pods' specs ask for, with the workers of a LeaderWorkerSet. A dash means that they name none.",
    "engine first token": "From a request's arrival at the model server to its first token. For SGLang, if streamed.",
    "mean first token": "A mean of two minutes, with the EPP's queue. If none is streamed, whole answers count.",
    "output tokens": "Tokens of answers that are made each second, over two minutes.",
    "p99": "99 in 100 took no longer. Times are counted in buckets, so this is the bucket that it lies in.",
    "GPU-hours": "The pool's GPUs over time, shared among its tenants by the work that their tokens took.",
    "token gap": "The time from one token of an answer to the next.",
    "cache hits": "The share of the prompts' tokens that were found in the prefix cache, and so not computed.",
    "preemptions": "Running requests that an engine set aside because its KV cache was full.",
    "p50": "Half took no longer. Times are counted in buckets, so this is the bucket that it lies in.",
    "p95": "95 in 100 took no longer. Times are counted in buckets, so this is the bucket that it lies in.",
    "inferred": "Poolwatch did not see this happen. It is worked out from timestamps or series.",
    UNKNOWN: "Not measured: there is no series for it, or no request to measure. It never stands for 0.",
}


@register.simple_tag
def term(name: str, label: str = "", badge: str = "") -> SafeString:
    """A term, shown as `label` if that is given. `badge` makes it a badge of that tone."""
    classes = f"badge {badge} term" if badge else "term"
    html = '<span class="{}" tabindex="0" aria-description="{}">{}</span>'
    return format_html(html, classes, _MEANINGS[name], label or name)


@register.filter
def explained(figure: str) -> SafeString | str:
    """A formatted figure. If it is a dash, it says what that means."""
    return term(UNKNOWN) if figure == UNKNOWN else figure


@register.filter
def meaning(name: str) -> str:
    return _MEANINGS[name]
