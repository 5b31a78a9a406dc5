"""A real etcd and kube-apiserver with RBAC. There are no controllers: objects are stored, and nothing runs."""

import base64
import json
import secrets
import subprocess
from http import HTTPStatus

from tests.lab import manifests
from tests.lab.processes import Process, eventually, free_port, http, tool

USERS = {"admin": "system:masters", "poolwatch": "system:masters", "alice": "team-a", "bob": "team-b", "nobody": ""}
"""Each user's group."""
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "users": ["poolwatch"]}, {"level": "None"}],
}
_CLUSTER_WIDE = {"Namespace", "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding"}
_GROUPS_WITHOUT_ETCD_PREFIX = {"apps", "autoscaling", "coordination.k8s.io"}
_NEVER_REPLACED = {"Namespace", "Pod", "Service"}
"""The API server fills in fields of these that may not change afterwards."""
_UNWATCHED = {
    "": "endpoints limitranges namespaces nodes persistentvolumeclaims persistentvolumes podtemplates"
    " replicationcontrollers resourcequotas secrets serviceaccounts",
    ".admissionregistration.k8s.io": "mutatingwebhookconfigurations validatingadmissionpolicies"
    " validatingadmissionpolicybindings validatingwebhookconfigurations",
    ".apiextensions.k8s.io": "customresourcedefinitions",
    ".apiregistration.k8s.io": "apiservices",
    ".apps": "controllerrevisions daemonsets replicasets",
    ".batch": "cronjobs jobs",
    ".certificates.k8s.io": "certificatesigningrequests",
    ".coordination.k8s.io": "leases",
    ".discovery.k8s.io": "endpointslices",
    ".flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
    ".networking.k8s.io": "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
    ".node.k8s.io": "runtimeclasses",
    ".policy": "poddisruptionbudgets",
    ".rbac.authorization.k8s.io": "clusterrolebindings clusterroles rolebindings roles",
    ".resource.k8s.io": "deviceclasses resourceclaims resourceclaimtemplates resourceslices",
    ".scheduling.k8s.io": "priorityclasses",
    ".storage.k8s.io": "csidrivers csinodes csistoragecapacities storageclasses volumeattachments"
    " volumeattributesclasses",
}
"""What Poolwatch never watches needs no watch cache. Keeping those current is most of an idle API server's work."""


def self_signed(folder, name):
    """The paths of a new certificate for 127.0.0.1 and of its key."""
    certificate = folder / f"{name}.crt"
    key = folder / f"{name}.key"
    options = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    request = [tool("openssl"), "req", "-x509", *options.split(), "-subj", f"/CN={name}"]
    subprocess.run([*request, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def _etcd_key(item):
    group = item["apiVersion"].rpartition("/")[0]
    if group in _GROUPS_WITHOUT_ETCD_PREFIX:
        group = ""
    plural = "services/specs" if item["kind"] == "Service" else manifests.plural(item["kind"])
    parts = ["/registry", group, plural, item["metadata"].get("namespace"), item["metadata"]["name"]]
    return "/".join(filter(None, parts))


class ControlPlane:
    """An API server and its etcd, with a token for each of USERS, and a client that acts as admin.

    The flags are the API server's, and override its usual ones.
    """

    def __init__(self, folder, *flags):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._flags = flags
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = self_signed(folder, "apiserver")
        self.tokens = {name: secrets.token_hex(16) for name in USERS}
        self.session = http()
        self.session.verify = str(self.certificate)
        self.session.headers["Authorization"] = f"Bearer {self.tokens['admin']}"
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self.etcd = self._etcd(self._etcd_url)
        self.server = self._api_server(self._etcd_url)

    def _etcd(self, url):
        peer_url = f"http://127.0.0.1:{free_port()}"
        command = [
            tool("etcd"),
            "--name=lab",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=lab={peer_url}",
            "--experimental-watch-progress-notify-interval=500ms",
        ]
        return Process(command, self.folder / "etcd.log", lambda: http().get(f"{url}/health", timeout=2).ok)

    def _api_server(self, etcd_url):
        users = [f"{self.tokens[name]},{name},{name},{group}\n" for name, group in USERS.items()]
        (self.folder / "tokens.csv").write_text("".join(users))
        (self.folder / "audit.json").write_text(json.dumps(_AUDIT))
        uncached = [f"{name}{group}#0" for group, names in _UNWATCHED.items() for name in names.split()]
        command = [
            tool("kube-apiserver"),
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            # Service addresses are loopback too, since the API server may dial them.
            "--service-cluster-ip-range=127.96.0.0/16",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.certificate}",
            f"--service-account-signing-key-file={self.key}",
            "--disable-admission-plugins=ServiceAccount",
            "--shutdown-watch-termination-grace-period=1s",
            f"--watch-cache-sizes={','.join(uncached)}",
            f"--audit-policy-file={self.folder}/audit.json",
            f"--audit-log-path={self.folder}/audit.log",
            *self._flags,
        ]
        return Process(command, self.folder / "apiserver.log", self._is_ready)

    def _is_ready(self):
        return self.session.get(f"{self.url}/readyz", timeout=2).ok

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
        """Writes a kubeconfig, and returns its path."""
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
            self._create_or_replace(item)
            if item["kind"] == "Pod" and "status" in item:
                self.patch(item, [{"op": "replace", "path": "/status", "value": item["status"]}], "/status")
            elif item["kind"] == "CustomResourceDefinition":
                self._await_served(item["spec"])

    def _create_or_replace(self, item):
        collection = self._url(item, named=False)
        created = self._send("POST", f"{collection}?fieldValidation=Strict", item, allowed=[HTTPStatus.CONFLICT])
        if created.ok or item["kind"] in _NEVER_REPLACED:
            return
        existing = self._send("GET", self._url(item), None).json()
        metadata = item["metadata"] | {"resourceVersion": existing["metadata"]["resourceVersion"]}
        self._send("PUT", self._url(item), item | {"metadata": metadata})

    def _await_served(self, spec):
        url = f"{self.url}/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        eventually(lambda: self.session.get(url, timeout=10).ok)

    def restore(self, *items):
        """Straight into etcd, as from a backup. The API would reset statuses, creation times and managedFields."""
        session = http()
        for item in items:
            pair = {"key": _etcd_key(item), "value": json.dumps(item)}
            body = {name: base64.b64encode(text.encode()).decode() for name, text in pair.items()}
            session.post(f"{self._etcd_url}/v3/kv/put", json=body, timeout=30).raise_for_status()

    def patch(self, item, change, part=""):
        kind = "json-patch" if isinstance(change, list) else "merge-patch"
        self._send("PATCH", self._url(item) + part, change, f"application/{kind}+json")

    def delete(self, *items):
        """Returns once they are gone."""
        for item in items:
            self._send("DELETE", self._url(item), {"gracePeriodSeconds": 0}, allowed=[404])
            eventually(lambda item=item: self.session.get(self._url(item), timeout=10).status_code == 404)

    def service_account_token(self, namespace, name):
        url = f"{self.url}/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self._send("POST", url, {"spec": {}}).json()["status"]["token"]

    def requests_by_poolwatch(self):
        """The audit log's events, which cover only the user `poolwatch`."""
        log = self.folder / "audit.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
