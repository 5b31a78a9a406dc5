"""PoolFacts: all that Kubernetes says about one pool.

The database and captures store these records, so a new field needs a default and no field may be renamed.
Times are Unix seconds.
"""

from dataclasses import dataclass, field
from typing import Literal, Self

from pools.selectors import Selector

POOL_GROUP = "inference.networking.k8s.io"
EXPERIMENTAL_GROUP = "inference.networking.x-k8s.io"
ROUTER_GROUP = "llm-d.ai"
GOALS_ANNOTATION = "poolwatch/goals"
PORTS_ANNOTATION = "llm-d.ai/active-ports"
OLD_PORTS_ANNOTATION = "inference.networking.k8s.io/active-ports"
ENGINE_LABEL = "llm-d.ai/engine-type"
OLD_ENGINE_LABEL = "inference.networking.k8s.io/engine-type"
ENGINE_TYPES = ("vllm", "sglang", "trtllm-serve", "triton-tensorrt-llm", "triton", "atom", "tokenspeed")
"""The engines whose metric names the newest routers have built in."""

PortUse = Literal["ext-proc", "health", "metrics", "nothing", "unknown"]
"""What answers on a port of an EPP's pod."""


@dataclass(frozen=True, order=True, slots=True)
class PoolKey:
    """What tells one pool from every other."""

    namespace: str
    name: str
    cluster: str = ""
    """Empty for a cluster that has no name."""

    def __str__(self) -> str:
        local = f"{self.namespace}/{self.name}"
        return f"{self.cluster}/{local}" if self.cluster else local

    @classmethod
    def parse(cls, text: str) -> Self:
        """The key written as NAMESPACE/NAME or CLUSTER/NAMESPACE/NAME. A part that is missing is empty."""
        first, _, rest = text.partition("/")
        second, has_cluster, third = rest.partition("/")
        return cls(second, third, cluster=first) if has_cluster else cls(first, second)


@dataclass(frozen=True, slots=True)
class Condition:
    """One entry of an object's status.conditions."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    since: float | None = None


@dataclass(frozen=True, slots=True)
class Parent:
    """A Gateway's verdict on a pool or a route."""

    kind: str
    namespace: str
    name: str
    conditions: tuple[Condition, ...] = ()


@dataclass(frozen=True, slots=True)
class PickerRef:
    """A pool's reference to its endpoint picker."""

    service: str
    port: int | None
    failure_mode: str
    kind: str = "Service"


@dataclass(frozen=True, slots=True)
class PickerPort:
    """A TCP port of the picker's Service."""

    number: int
    target: str
    """Its targetPort: a number or a name."""
    use: PortUse


@dataclass(frozen=True, slots=True)
class ServedModel:
    """A model that some of the pool's Ready pods serve."""

    name: str
    workloads: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Crash:
    """The last end of a container that the kubelet then started again."""

    reason: str
    """Such as OOMKilled."""
    ended: float
    ran_seconds: float | None
    restarts: int


@dataclass(frozen=True, slots=True)
class ModelPod:
    """A pod that the pool's selector picks."""

    name: str
    ready: bool
    ports: tuple[int, ...]
    """The pool's target ports that the pod's active-ports annotation leaves on."""
    terminating: bool = False
    role: str = ""
    node: str = ""
    workload: str = ""
    """As kubectl names it, such as deployment/vllm; empty for a bare pod."""
    ready_changed: float | None = None
    trouble: str = ""
    declared_ports: tuple[int, ...] | None = None
    """Its containers' containerPorts, which need not be all that they listen on. None if not recorded."""
    images: tuple[str, ...] = ()
    engine_type: str | None = None
    """The engine-type label; empty if the pod has none, and None if not recorded."""
    model: str = ""
    """The llm-d.ai/model label, or else the model that its arguments name; empty if unknown."""
    revision: str = ""
    """The hash of the pod template that its workload made it from."""
    created: float | None = None
    accelerators: tuple[tuple[str, int], ...] | None = None
    """Resources such as nvidia.com/gpu, with those of its LeaderWorkerSet's workers. None if they cannot be told."""
    engine_labels: tuple[tuple[str, str], ...] = ()
    """Both engine-type labels, and any other whose value is an engine's type, since a config may name any key."""
    off_by_old_annotation: tuple[int, ...] = ()
    """The target ports that only OLD_PORTS_ANNOTATION turns off. They are in `ports` too if the EPP ignores it."""
    crash: Crash | None = None
    lost_workers: tuple[str, ...] = ()
    """The pods of its LeaderWorkerSet group that are not Ready, while it is."""
    max_running: int | None = None
    """The most requests that its engine runs at once, if its arguments say so."""
    max_step_tokens: int | None = None
    """Likewise the most prompt tokens in one step."""

    @property
    def only_prefills(self) -> bool:
        return self.role.endswith("prefill")

    @property
    def endpoints(self) -> int:
        return len(self.ports) if self.ready and not self.terminating else 0


@dataclass(frozen=True, slots=True)
class NearMiss:
    """Pods that one label keeps out of a pool that selects nothing."""

    wanted: str
    found: str
    pods: int


@dataclass(frozen=True, slots=True)
class Objective:
    """An InferenceObjective or InferenceModel, as one pool sees it."""

    name: str
    group: str
    priority: int | None
    link: Literal["poolRef", "poolRefs", "poolSelector"] | None
    """The field that ties it to this pool; None if it leads to no pool at all."""
    target: str = ""
    """What it names instead, if it leads nowhere."""
    created: float | None = None
    criticality: str | None = None
    """Set only for an InferenceModel, which has this in place of a priority."""
    goals: str = ""
    """Its GOALS_ANNOTATION, as written."""


@dataclass(frozen=True, slots=True)
class Gateway:
    """A Gateway that one of the pool's routes is attached to."""

    namespace: str
    name: str
    class_name: str
    addresses: tuple[str, ...] = ()
    conditions: tuple[Condition, ...] = ()
    created: float | None = None


@dataclass(frozen=True, slots=True)
class Rival:
    """Another pool of the same namespace, with which this one splits a rule of a route."""

    name: str
    share: float
    """The other pool's share of that rule's weight."""
    own_share: float
    has_other_rules: bool = False
    """The other pool is also a backend of some rule without this one, so its traffic may come from there."""


@dataclass(frozen=True, slots=True)
class Route:
    """An HTTPRoute that leads to the pool."""

    namespace: str
    name: str
    share: float
    """The pool's largest share of the weight in any rule."""
    hostnames: tuple[str, ...] = ()
    parents: tuple[Parent, ...] = ()
    rivals: tuple[Rival, ...] = ()
    timeouts: tuple[float, ...] = ()
    """The seconds that its rules for the pool allow a request."""


@dataclass(frozen=True, slots=True)
class ConfigSource:
    """An EPP's config text, and where it comes from."""

    kind: Literal["configmap", "flag", "built-in", "supplied", "unreadable"]
    text: str | None = None
    configmap: str = ""
    key: str = ""
    changed: float | None = None
    problem: str = ""
    """Which link of the chain broke."""


@dataclass(frozen=True, slots=True)
class Replica:
    """One EPP pod."""

    name: str
    config: ConfigSource
    ready: bool = False
    uid: str = ""
    container: str = ""
    image: str = ""
    flags: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    workload: str = ""
    started: float | None = None
    """When the running container started; None if it is not running."""
    ready_changed: float | None = None
    restarts: int = 0
    terminating: bool = False
    trouble: str = ""
    has_proxy: bool = False
    loaded_text: str | None = None
    """The config that the running container read, where that is known."""
    flag_names: tuple[str, ...] = ()
    """Every flag as it is written, with its dashes and without its value."""
    ext_proc_port: int | None = None
    exit_code: int | None = None
    """How the container last ended, if it ever did."""
    revision: str = ""
    """The hash of the pod template that its workload made it from."""
    created: float | None = None
    crash: Crash | None = None


@dataclass(frozen=True, slots=True)
class Break:
    """Where the chain from pool to EPP container ends early."""

    link: Literal["reference", "service", "pods", "container", "unreadable"]
    detail: str


@dataclass(frozen=True, slots=True)
class Manager:
    """What writes an object from a source of its own, and so undoes a change that is made by hand."""

    tool: Literal["argocd", "flux-kustomization", "flux-helmrelease", "helm", "chart", "controller"]
    """A chart is one that was rendered and then applied by unknown means, so that there may be no release."""
    name: str = ""
    """Of the Application, Kustomization, release or owning object; empty if the marks do not give it."""
    namespace: str = ""
    kind: str = ""
    """For a controller, the owning object's, such as LLMInferenceService.serving.kserve.io."""
    presumed_from: str = ""
    """Where the marks were seen, if the object itself could not be read."""


@dataclass(frozen=True, slots=True)
class SaturationTarget:
    """The pool saturation that an autoscaler aims at."""

    value: float
    per_replica: bool
    """It is an AverageValue: the saturation is divided by the replicas before it is compared."""

    def level(self, replicas: int) -> float:
        """The saturation above which it asks for more than so many replicas."""
        return self.value * max(replicas, 1) if self.per_replica else self.value


@dataclass(frozen=True, slots=True)
class Autoscaler:
    """An HPA or a KEDA ScaledObject. Its status changes every few seconds, so none of that is here."""

    kind: Literal["HorizontalPodAutoscaler", "ScaledObject"]
    name: str
    workload: str
    min_replicas: int
    max_replicas: int
    replicas: int = 0
    """Those that the workload has, Ready or not, going by its pods."""
    saturation: SaturationTarget | None = None
    follows_queue: bool = False
    """One of its metrics is the EPP's queue."""
    other_metrics: int = 0
    """How many it has besides the saturation target."""
    paused: bool = False
    """One of KEDA's annotations keeps it from adding pods."""
    created: float | None = None
    scale_up_disabled: bool = False
    """The selectPolicy of its behavior.scaleUp is Disabled."""
    tolerance: float | None = None
    """Its own behavior.scaleUp.tolerance, as a share of the target. None leaves it to the cluster."""
    old_metrics: tuple[str, ...] = ()
    """The EPP's metrics that it follows under their old names alone."""

    @property
    def adds_pods(self) -> bool:
        return not self.paused and not self.scale_up_disabled

    @property
    def reference(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    def __str__(self) -> str:
        return f"{'HPA' if self.kind == 'HorizontalPodAutoscaler' else self.kind} {self.name}"


@dataclass(frozen=True, slots=True)
class PoolImport:
    """An InferencePoolImport: it stands for the pools of its namespace and name that other clusters export."""

    namespace: str
    name: str
    exporters: tuple[str, ...] = ()
    """The clusters, as its controllers name them."""
    conditions: tuple[Condition, ...] = ()
    """Those of its controllers, and of the Gateways that use it."""


@dataclass(frozen=True, slots=True)
class PoolFacts:
    """One pool, joined with its pods, objectives, routes and EPP replicas."""

    namespace: str
    name: str
    uid: str = ""
    group: str | None = POOL_GROUP
    """None for an EPP that runs with --endpoint-selector and no pool."""
    twin_group: str | None = None
    """The other API group, if it holds a pool of the same name."""
    created: float | None = None
    selector: Selector = field(default_factory=Selector)
    target_ports: tuple[int, ...] = ()
    app_protocol: str | None = None
    picker: PickerRef | None = None
    parents: tuple[Parent, ...] = ()
    pods: tuple[ModelPod, ...] | None = None
    """None where they cannot be read, as are `objectives` and `routes`."""
    near_misses: tuple[NearMiss, ...] = ()
    objectives: tuple[Objective, ...] | None = ()
    objective_groups: tuple[str, ...] = ()
    """The groups whose InferenceObjective CRD is installed."""
    routes: tuple[Route, ...] | None = None
    gateways: tuple[Gateway, ...] = ()
    replicas: tuple[Replica, ...] = ()
    chain_break: Break | None = None
    supplied_config: str | None = None
    """The text given with --pool-config."""
    problems: tuple[str, ...] = ()
    """Objects of this pool that could not be read."""
    picker_ports: tuple[PickerPort, ...] = ()
    """Empty if the Service is not known, or lists no ports."""
    asks_for_export: bool = False
    """It has the annotation that offers it to other clusters."""
    models: tuple[ServedModel, ...] = ()
    shares_pods_with: tuple[str, ...] = ()
    """The other pools of the namespace that select some of its pods."""
    managers: dict[str, Manager] = field(default_factory=dict)
    """For each of its objects that is known to have one, by a reference such as configmap/NAME."""
    autoscalers: tuple[Autoscaler, ...] = ()
    """Those of its model servers and of its EPP, as far as they may be read."""
    labels: dict[str, str] = field(default_factory=dict)
    """The InferencePool's own."""
    cluster: str = ""
    kubectl_context: str = ""
    """What commands about it give as --context, so that none lands on its twin in another cluster."""

    @property
    def key(self) -> PoolKey:
        return PoolKey(self.namespace, self.name, self.cluster)

    @property
    def has_prefill_pods(self) -> bool:
        """Whether prefill and decode run on separate pods."""
        return any(pod.only_prefills for pod in self.pods or ())

    @property
    def ready_endpoints(self) -> int | None:
        return None if self.pods is None else sum(pod.endpoints for pod in self.pods)
