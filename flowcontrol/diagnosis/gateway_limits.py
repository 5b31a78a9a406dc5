"""A limit at the gateway on some callers. It takes effect without the restart that drops the EPP's queue."""

import math
import shlex
from typing import NamedTuple

import yaml

from flowcontrol.diagnosis import kubectl
from flowcontrol.diagnosis.findings import Action
from pools.facts import PoolFacts

TENANT_HEADERS = ("x-llm-d-inference-fairness-id", "x-gateway-inference-fairness-id")
OBJECTIVE_HEADERS = ("x-llm-d-inference-objective", "x-gateway-inference-objective")

# A class is named by whoever installs it, so these only rule Envoy Gateway out.
_OTHER_GATEWAYS = ("istio", "gke", "kgateway", "agentgateway", "nginx", "openshift", "traefik", "kong")
_KIND = "backendtrafficpolicies.gateway.envoyproxy.io"
_LONGEST_NAME = 253
_CAUTION = (
    "The manifest is for Envoy Gateway 1.4 or later, and each gateway pod counts for itself. "
    "If the route or its Gateway has a BackendTrafficPolicy with limits, add these rules to that one instead."
)


class Limit(NamedTuple):
    step: Action
    undo: Action


def limit(facts: PoolFacts, who: str, headers: tuple[str, ...], value: str, per_second: float) -> Limit:
    """On the requests that carry a value in one of the headers."""
    allowed = max(1, math.ceil(per_second))
    text = f"Limit {who} to {allowed:,} a second at the gateway. That needs no restart, and the excess gets 429."
    routes = facts.routes or ()
    namespaces = {route.namespace for route in routes}
    is_other = any(word in each.class_name.lower() for each in facts.gateways for word in _OTHER_GATEWAYS)
    if len(namespaces) != 1 or is_other:
        return Limit(
            Action(f"{text} Match its header, {' or '.join(headers)}."), Action("Take the limit off the gateway.")
        )
    (namespace,) = namespaces
    name = f"limit-{facts.name}"[:_LONGEST_NAME]
    rules = [
        {
            "clientSelectors": [{"headers": [{"name": header, "value": value}]}],
            "limit": {"requests": allowed, "unit": "Second"},
        }
        for header in headers
    ]
    manifest = {
        "apiVersion": "gateway.envoyproxy.io/v1alpha1",
        "kind": "BackendTrafficPolicy",
        "metadata": {"name": name},
        "spec": {
            "targetRefs": [
                {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": each.name} for each in routes
            ],
            # Without it, the route would lose the settings of its Gateway's policy.
            "mergeType": "StrategicMerge",
            "rateLimit": {"type": "Local", "local": {"rules": rules}},
        },
    }
    written = yaml.safe_dump(manifest, sort_keys=False, default_flow_style=None)
    # `create` refuses to overwrite an earlier limit on other callers.
    command = f"{kubectl.in_namespace(namespace, 'create', '-f', '-')} <<{shlex.quote('END OF POLICY')}"
    return Limit(
        Action(text, f"{command}\n{written}END OF POLICY", _CAUTION),
        Action("Delete the limit.", kubectl.in_namespace(namespace, "delete", _KIND, name)),
    )
