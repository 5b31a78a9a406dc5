import pytest
from hypothesis import given
from hypothesis import strategies as st

from pools import flags, mounts, selectors


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--pool-name", "a"], {"pool-name": "a"}),
        (["-poolName=a", "-configFile", "c.yaml"], {"pool-name": "a", "config-file": "c.yaml"}),
        (["--pool-name=a", "--pool-name", "b"], {"pool-name": "b"}),
        (["--ha-enable-leader-election", "false"], {"ha-enable-leader-election": "true"}),
        (["--ha-enable-leader-election", "--ha-enable-leader-election=false"], {"ha-enable-leader-election": "false"}),
        (["--feature-gates=a", "--feature-gates", "b=false"], {"feature-gates": "a,b=false"}),
        (["--api-key", "secret", "--tracing", "--pool-name", "a"], {"pool-name": "a"}),
        (["/bin/sh", "-c", "exec /epp --pool-name 'a' \\\n --config-file=/c"], {"pool-name": "a", "config-file": "/c"}),
        (["bash", "-ec", "epp --pool-name 'unclosed"], {}),
    ],
)
def test_it_reads_flags_as_go_does(words, expected):
    assert flags.parse(words) == expected


def test_it_expands_variables_as_the_kubelet_does():
    assert flags.expand("$(A)/$(B)/$$(A)", {"A": "x"}) == "x/$(B)/$(A)"


@given(st.text(), st.sampled_from(["-", "--"]), st.booleans())
def test_every_spelling_gives_the_same_value(value, dashes, joined):
    words = [f"{dashes}config-text={value}"] if joined else [f"{dashes}config-text", value]
    assert flags.parse(["/epp", "--v", "4", *words]) == {"config-text": value}


@given(st.lists(st.sampled_from(["sh", "-c", "--pool-name", "--feature-gates", "=", "$(", "'"]) | st.text()))
def test_any_command_line_gives_only_text_under_known_names(words):
    parsed = flags.parse([flags.expand(word, {"": "x"}) for word in words])
    assert all(name == name.lower() and isinstance(value, str) for name, value in parsed.items())


MAP = {"name": "v", "configMap": {"name": "cm"}}
ITEMS = {"name": "v", "configMap": {"name": "cm", "items": [{"key": "k", "path": "a/b.yaml"}]}}
PROJECTED = {"name": "v", "projected": {"sources": [{"secret": {"name": "s"}}, ITEMS]}}


@pytest.mark.parametrize(
    ("path", "mount", "volume", "expected"),
    [
        ("/config/a.yaml", {"mountPath": "/config/"}, MAP, "a.yaml"),
        ("config/a.yaml", {"mountPath": "/config"}, MAP, "a.yaml"),
        ("/etc/epp.yaml", {"mountPath": "/etc/epp.yaml", "subPath": "k"}, MAP, "k"),
        ("/etc/epp.yaml", {"mountPath": "/etc/epp.yaml", "subPathExpr": "$(KEY)"}, MAP, "from-env"),
        ("/c/a/b.yaml", {"mountPath": "/c"}, ITEMS, "k"),
        ("/c/a/b.yaml", {"mountPath": "/c"}, PROJECTED, "k"),
    ],
)
def test_it_finds_the_key_behind_a_path(path, mount, volume, expected):
    container = {"volumeMounts": [{"name": "root", "mountPath": "/"}, {"name": "v", **mount}]}
    assert mounts.resolve(path, container, [volume], {"KEY": "from-env"}).candidates == (("cm", expected),)


@pytest.mark.parametrize(
    ("path", "volume", "why"),
    [
        ("/config/a.yaml", MAP, "no volume is mounted"),
        ("/c/k", ITEMS, "do not list"),
        ("/c/a", {"name": "v", "secret": {}}, "secret volume"),
        ("$(DIR)/a", MAP, "variable"),
    ],
)
def test_it_says_why_a_path_leads_to_no_key(path, volume, why):
    found = mounts.resolve(path, {"volumeMounts": [{"name": "v", "mountPath": "/c"}]}, [volume], {})
    assert not found.candidates
    assert why in found.problem


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("a=1,b==2", True),
        ("a!=1", False),
        ("c!=1", True),
        ("a in (0, 1),!c,b", True),
        ("b notin (2)", False),
        ("c", False),
    ],
)
def test_it_reads_selector_text(text, matches):
    assert selectors.from_text(text).matches({"a": "1", "b": "2"}) is matches
