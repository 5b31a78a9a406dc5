"""The Helm chart, rendered."""

import os
import subprocess
from collections import defaultdict

import yaml

from tests.lab.processes import ROOT, tool

_SECRETS = defaultdict(lambda: os.urandom(16).hex())
"""A random value for each key of each Secret."""


def helm(namespace, values):
    command = [tool("helm"), "template", "pw", ROOT / "deploy/poolwatch", "--namespace", namespace, "--set", values]
    return subprocess.run(
        command, capture_output=True, text=True, env={"KUBECONFIG": "/dev/null", "HOME": "/nonexistent"}
    )


def rendered(namespace, values):
    done = helm(namespace, values)
    assert done.returncode == 0, done.stderr
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def pod_of(objects):
    return next(each for each in objects if each["kind"] == "Deployment")["spec"]["template"]["spec"]


def environment(container):
    """As a kubelet would fill it in."""

    def from_secret(variable):
        reference = variable["valueFrom"]["secretKeyRef"]
        return _SECRETS[reference["name"], reference["key"]]

    return {each["name"]: each.get("value") or from_secret(each) for each in container["env"]}


def variables(pod):
    """Those of Poolwatch's container, less where it keeps its data."""
    every = environment(pod["containers"][0])
    return {name: value for name, value in every.items() if name not in ("POOLWATCH_DATA_DIR", "DATABASE_URL")}
