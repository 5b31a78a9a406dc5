"""A real etcd and kube-apiserver with RBAC. There are no controllers: objects are stored, and nothing runs."""

import json
import secrets
import subprocess

from tests.lab import manifests
from tests.lab.processes import Process, eventually, free_port, http, tool

USERS = {"admin": "system:masters", "poolwatch": "system:masters", "alice": "team-a", "bob": "team-b", "nobody": ""}
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "users": ["poolwatch"]}, {"level": "None"}],
}
_CLUSTER_WIDE = {"Namespace", "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding"}


def self_signed(folder, name):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    command = [
        tool("openssl"),
        "req",
        "-x509",
        *options.split(),
        "-subj",
        f"/CN={name}",
        "-out",
        certificate,
        "-keyout",
        key,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class ControlPlane:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = self_signed(folder, "apiserver")
        self.tokens = {name: secrets.token_hex(16) for name in USERS}
        (folder / "tokens.csv").write_text("".join(f"{self.tokens[n]},{n},{n},{group}\n" for n, group in USERS.items()))
        (folder / "audit.json").write_text(json.dumps(_AUDIT))
        self.session = http()
        self.session.verify = str(self.certificate)
        self.session.headers["Authorization"] = f"Bearer {self.tokens['admin']}"
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd_flags = f"""--name=lab --data-dir={folder}/etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}
            --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=lab={peer}
            --experimental-watch-progress-notify-interval=500ms"""
        # Service addresses are loopback too, since the API server may dial them.
        server_flags = f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={self.port} --endpoint-reconciler-type=none --service-cluster-ip-range=127.96.0.0/16
            --tls-cert-file={self.certificate} --tls-private-key-file={self.key} --token-auth-file={folder}/tokens.csv
            --anonymous-auth=false --authorization-mode=RBAC --service-account-issuer={self.url}
            --service-account-key-file={self.certificate} --service-account-signing-key-file={self.key}
            --disable-admission-plugins=ServiceAccount --shutdown-watch-termination-grace-period=1s
            --audit-policy-file={folder}/audit.json --audit-log-path={folder}/audit.log"""
        self.etcd = Process(
            [tool("etcd"), *etcd_flags.split()], folder / "etcd.log", lambda: http().get(f"{etcd}/health", timeout=2).ok
        )
        self.server = Process(
            [tool("kube-apiserver"), *server_flags.split()],
            folder / "apiserver.log",
            lambda: self.session.get(f"{self.url}/readyz", timeout=2).ok,
        )

    def __enter__(self):
        self.etcd.start()
        try:
            self.server.start()
        except BaseException:
            self.etcd.stop()
            raise
        return self

    def __exit__(self, *_):
        self.server.kill()
        self.etcd.kill()

    def kubeconfig(self, user="poolwatch", *, credentials=None, url=None, path=None):
        path = path or self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [
                {"name": "lab", "cluster": {"server": url or self.url, "certificate-authority": str(self.certificate)}}
            ],
            "users": [{"name": user, "user": credentials or {"token": self.tokens[user]}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
        }
        path.write_text(json.dumps(config))
        return path

    def _url(self, item, *, named=True):
        root = "/apis/" if "/" in item["apiVersion"] else "/api/"
        space = "" if item["kind"] in _CLUSTER_WIDE else f"/namespaces/{item['metadata']['namespace']}"
        name = f"/{item['metadata']['name']}" if named else ""
        return f"{self.url}{root}{item['apiVersion']}{space}/{manifests.plural(item['kind'])}{name}"

    def _send(self, method, url, body, content_type="application/json", allowed=()):
        response = self.session.request(method, url, json=body, headers={"Content-Type": content_type}, timeout=30)
        assert response.ok or response.status_code in allowed, response.text
        return response

    def apply(self, *items):
        """Creates or replaces, then writes the status as a kubelet or a controller would."""
        for item in items:
            created = self._send("POST", self._url(item, named=False) + "?fieldValidation=Strict", item, allowed=[409])
            if created.status_code == 409 and item["kind"] not in ("Namespace", "Pod", "Service"):
                version = self._send("GET", self._url(item), None).json()["metadata"]["resourceVersion"]
                self._send(
                    "PUT", self._url(item), {**item, "metadata": {**item["metadata"], "resourceVersion": version}}
                )
            if item["kind"] == "Pod" and "status" in item:
                self.patch(item, [{"op": "replace", "path": "/status", "value": item["status"]}], "/status")
            elif item["kind"] == "CustomResourceDefinition":
                self._await_served(item["spec"])

    def _await_served(self, spec):
        url = f"{self.url}/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        eventually(lambda: self.session.get(url, timeout=10).ok)

    def patch(self, item, change, part=""):
        kind = "json-patch" if isinstance(change, list) else "merge-patch"
        self._send("PATCH", self._url(item) + part, change, f"application/{kind}+json")

    def delete(self, *items):
        for item in items:
            self._send("DELETE", self._url(item), {"gracePeriodSeconds": 0}, allowed=[404])
            eventually(lambda item=item: self.session.get(self._url(item), timeout=10).status_code == 404)

    def service_account_token(self, namespace, name):
        url = f"{self.url}/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self._send("POST", url, {"spec": {}}).json()["status"]["token"]

    def requests_by_poolwatch(self):
        log = self.folder / "audit.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
