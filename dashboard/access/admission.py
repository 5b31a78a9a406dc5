"""From a connection to its Viewer. Pages and sockets are both let in here."""

import math
from collections.abc import Sequence

from dashboard.access import open_pages
from dashboard.access.identity import Identities
from dashboard.access.reader import Reader, Shared
from dashboard.access.rights import AllRights, Rbac, UserRights
from dashboard.access.scopes import Scope
from dashboard.access.viewer import Viewer
from dashboard.access.visibility_check import VisibilityCheck
from dashboard.options import ServeOptions
from dashboard.sources.cluster import ClusterSource
from flowcontrol.clock import Clock
from pools.errors import Unavailable

_NO_CLUSTER = (
    "Poolwatch has no cluster, so it can check nobody's access. "
    "Whoever runs it must give it a working kubeconfig or service account"
)
_OBSTACLES = {
    "unconfigured": _NO_CLUSTER,
    "down": "Poolwatch cannot read its cluster, so it may be unable to check your token",
}
# A proxy names a socket's user only at the handshake, so the page is made to shake hands again this often.
_PROXIED_SOCKET_SECONDS = 300


class Admission:
    """Lets everyone see everything. This is what --auth none, or no --auth, asks for."""

    checks_viewers = False
    """Whether `admit` may block, and may answer differently later."""
    sign_in: Identities | None = None
    """What the sign-in page works with, if viewers sign in there."""
    sign_out_url = ""
    """Where a proxy signs them out."""
    socket_seconds = math.inf
    """How long a socket's handshake vouches for its viewer."""

    def __init__(self, clusters: Sequence[Shared]) -> None:
        self._clusters = {cluster.source.name: cluster for cluster in clusters}
        self.cluster_names = list(self._clusters)

    def admit(self, scope: Scope) -> Viewer | None:
        """The viewer, or None if they have yet to say who they are. Raises Unavailable if nobody can tell."""
        readers = [Reader(cluster, None, AllRights()) for cluster in self._clusters.values()]
        return Viewer(None, readers, self.cluster_names, visibility_checks={})

    def obstacle(self) -> str:
        """Why some cannot be let in just now, in words fit for a stranger. Empty if nothing is in the way."""
        return ""


class RbacAdmission(Admission):
    """Lets in the clusters' users, with the rights that each cluster gives them. This is --auth token and proxy."""

    checks_viewers = True

    def __init__(self, clusters: Sequence[Shared], options: ServeOptions, clock: Clock) -> None:
        super().__init__(clusters)
        sources = [cluster.source for cluster in clusters]
        clients = {each.name: each.cluster.client for each in sources if isinstance(each, ClusterSource)}
        self._identities = Identities(options, clients, clock)
        self._rbacs = {name: Rbac(client, clock) for name, client in clients.items()}
        self._visibility_checks = {name: VisibilityCheck(clock) for name in clients}
        if options.auth == "token":
            self.sign_in = self._identities
        else:
            self.sign_out_url = options.sign_out_url
            self.socket_seconds = _PROXIED_SOCKET_SECONDS

    def admit(self, scope: Scope) -> Viewer | None:
        # Asking a stranger to sign in would only lead to a form that cannot work.
        if set(self._states().values()) == {"unconfigured"}:
            raise Unavailable(_NO_CLUSTER)
        user = self._identities.user_of(scope)
        if user is None or open_pages.is_another_viewer(scope, user):
            return None
        names = [name for name in self._clusters if user.cluster in ("", name)]
        readers = [Reader(self._clusters[name], user, UserRights(self._rbacs[name], user)) for name in names]
        return Viewer(user, readers, self.cluster_names, self._visibility_checks)

    def obstacle(self) -> str:
        blocked = {name: state for name, state in self._states().items() if state in _OBSTACLES}
        if not blocked:
            return ""
        if len(self._clusters) == 1:
            return _OBSTACLES[blocked.popitem()[1]]
        return f"Poolwatch cannot read {', '.join(blocked)}, so it may be unable to check a token there"

    def _states(self) -> dict[str, str]:
        return {name: cluster.latest().sources.kubernetes.state for name, cluster in self._clusters.items()}
