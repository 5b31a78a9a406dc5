import argparse
import re

import pytest
from django.core import checks

from dashboard.options import Address, ServeOptions
from flowcontrol.prometheus import connection
from pools.client import Client
from pools.errors import BadInput
from tests.lab.processes import ROOT

pytestmark = pytest.mark.usefixtures("variables")


def load(*words):
    parser = argparse.ArgumentParser()
    ServeOptions.add_flags(parser)
    return ServeOptions.load(vars(parser.parse_args(words)))


def test_a_flag_replaces_its_variable(variables):
    variables(POOLWATCH_NAMESPACE="a,b", POOLWATCH_INTERVAL="nonsense", POOLWATCH_MAX_SOCKETS="7")
    options = load("--namespace=c", "--namespace=d", "--interval=5")
    assert (options.namespace, options.interval, options.max_sockets) == (["c", "d"], 5, 7)


@pytest.mark.parametrize(("text", "items"), [("a", ["a"]), (" a, b,,", ["a", "b"]), (",", []), ("[1]", ["[1]"])])
def test_a_list_in_a_variable_is_split_at_commas(variables, text, items):
    variables(POOLWATCH_ALLOWED_HOST=text)
    assert load().allowed_host == items


def test_a_flag_is_never_split():
    assert load("--pool-config=a/b=one,two.yaml").pool_config == ["a/b=one,two.yaml"]


def test_headers_in_a_variable_are_split_at_line_breaks(variables):
    variables(POOLWATCH_PROMETHEUS_HEADER="Accept: a, b\r\n\nX-Scope-OrgID=team\n")
    assert load().headers() == {"Accept": "a, b", "X-Scope-OrgID": "team"}


def test_empty_variables_leave_the_defaults(variables):
    defaults = load()
    variables(**{f"POOLWATCH_{name.upper()}": "" for name in ServeOptions.model_fields})
    assert load() == defaults


def test_only_the_upper_case_name_is_read(variables):
    variables(poolwatch_auth="none", auth="none", AUTH="none")
    assert load().auth is None


@pytest.mark.parametrize(("text", "on"), [("1", True), ("True", True), ("yes", True), ("0", False), ("off", False)])
def test_the_spellings_of_a_switch(variables, text, on):
    variables(POOLWATCH_NO_DEFLATE=text)
    assert load().no_deflate is on


@pytest.mark.parametrize("name", [name for name, each in ServeOptions.model_fields.items() if each.annotation is bool])
def test_a_misspelt_switch_is_refused_by_its_variables_name(variables, name):
    variable = f"POOLWATCH_{name.upper()}"
    variables(**{variable: "ture"})
    with pytest.raises(BadInput, match=f"^{variable} must be true or false$"):
        load()


@pytest.mark.parametrize(("bind", "address"), [("9000", Address("127.0.0.1", 9000)), ("[::1]:80", Address("::1", 80))])
def test_the_forms_of_bind(bind, address):
    assert load("--bind", bind).address() == address


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--interval=nan"], "--interval: Input should be a finite number"),
        (["--trusted-proxy=x"], "--trusted-proxy: value is not a valid IPv4 or IPv6 network"),
        (["--demo", "--capture=a"], "give --demo or --capture, not both"),
        (["--prometheus-key=a"], "--prometheus-key needs --prometheus-cert"),
    ],
)
def test_a_wrong_call_gets_one_plain_message(words, message):
    with pytest.raises(BadInput) as raised:
        load(*words)
    assert str(raised.value) == message


@pytest.mark.parametrize(
    ("credentials", "words", "authorization"),
    [
        ("", [], None),
        ("a:b%40@", [], "Basic YTpiQA=="),
        ("a:b@", ["--prometheus-password=c"], "Basic YTpj"),
        ("a:b@", ["--prometheus-token= t "], "Bearer t"),
    ],
)
def test_credentials_move_from_the_url_to_a_header(tmp_path, credentials, words, authorization):
    options = load(f"--prometheus-url=http://{credentials}127.0.0.1:9090/prefix", *words)
    made = connection.from_options(options, Client(str(tmp_path / "no-kubeconfig"), None))
    assert (made.url, made.authorization()) == ("http://127.0.0.1:9090/prefix", authorization)


def test_sound_variables_pass_the_system_checks(variables):
    variables(POOLWATCH_NAMESPACE="llm", POOLWATCH_PROMETHEUS_SERVICE="monitoring/prometheus:9090")
    assert checks.run_checks() == []


@pytest.mark.parametrize(
    ("variable", "value", "check_id", "said"),
    [
        ("POOLWATCH_NAMESPACE", "Team_A", "pools.E001", "not a namespace's name"),
        ("POOLWATCH_POOL_CONFIG", "qwen.yaml", "pools.E001", "NAMESPACE/POOL=FILE"),
        ("POOLWATCH_POOL_CONFIG", "llm/qwen=missing.yaml", "flowcontrol.E002", "No such file"),
        ("POOLWATCH_PROMETHEUS_URL", "me:hush@localhost:9090", "flowcontrol.E001", "give a URL such as"),
        ("POOLWATCH_PROMETHEUS_SERVICE", "prometheus", "flowcontrol.E001", "NAMESPACE/NAME:PORT"),
        ("POOLWATCH_PROMETHEUS_TIMEOUT", "0", "flowcontrol.E001", "greater than 0"),
        ("POOLWATCH_PROMETHEUS_HEADER", "hush", "flowcontrol.E001", "'Name: value'"),
        ("POOLWATCH_PROMETHEUS_CA", "missing.pem", "flowcontrol.E001", "does not exist"),
        ("POOLWATCH_PROMETHEUS_POD_LABEL", "a-b", "flowcontrol.E001", "not a Prometheus label name"),
        ("POOLWATCH_PROMETHEUS_SELECTOR", "a=b", "flowcontrol.E001", "not a label selector"),
        ("POOLWATCH_BIND", "localhost", "dashboard.E001", "HOST:PORT"),
        ("POOLWATCH_AUTH", "proxy", "dashboard.E001", "--trusted-proxy"),
    ],
)
def test_a_system_check_names_a_bad_variable_once(variables, variable, value, check_id, said):
    variables(**{variable: value})
    (error,) = checks.run_checks()
    assert (error.obj, error.id) == (variable, check_id)
    assert said in error.msg
    assert variable in error.hint
    assert "hush" not in str(error)


def test_the_manual_lists_every_flag():
    listed = set(re.findall(r"--[a-z-]+", (ROOT / "docs/reference/settings.md").read_text()))
    assert {"--" + name.replace("_", "-") for name in ServeOptions.model_fields} <= listed
