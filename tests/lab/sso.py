"""A real oauth2-proxy, and a local OpenID provider for it to sign people in with."""

import sys

from tests.lab import chart
from tests.lab.processes import Process, free_port, http, tool


class Provider(Process):
    """Whoever types a name on its page is signed in under it."""

    def __init__(self, folder):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "oidc_provider_mock", "--port", port]
        super().__init__(command, folder / "provider.log", lambda: http().get(f"{self.url}/jwks", timeout=10).ok)

    def add(self, name, *groups):
        claims = {"email": f"{name}@example.com", "email_verified": True, "groups": groups}
        http().put(f"{self.url}/users/{name}", json=claims, timeout=30).raise_for_status()

    def revoke(self, name):
        http().post(f"{self.url}/users/{name}/revoke-tokens", timeout=30).raise_for_status()


def proxy(folder, container, port, upstream):
    """The chart's container, moved to ports of the lab."""
    moved = {"--http-address=:4180": f"--http-address=127.0.0.1:{port}"}
    arguments = [moved.get(each, each).replace("http://127.0.0.1:8000", upstream) for each in container["args"]]
    secrets = chart.environment(container)
    ping = f"http://127.0.0.1:{port}{container['readinessProbe']['httpGet']['path']}"
    command = [tool("oauth2-proxy"), *arguments]
    return Process(command, folder / "oauth2-proxy.log", lambda: http().get(ping, timeout=10).ok, env=secrets)
