import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.lab.processes import ROOT

POSTGRES = "django.db.backends.postgresql"
SQLITE = "django.db.backends.sqlite3"
POSTGRES_WAITS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 10}


@pytest.fixture
def settings_with(variables):
    def read(**values):
        variables(**values)
        return runpy.run_path(str(ROOT / "dashboard/settings.py"))

    return read


def test_empty_variables_leave_the_defaults(settings_with, tmp_path):
    settings = settings_with(POOLWATCH_DATA_DIR="", DATABASE_URL="", POOLWATCH_SECRET_KEY="", POOLWATCH_POLICIES="")
    assert settings["DATABASES"]["default"]["NAME"] == str(tmp_path / "poolwatch/poolwatch.sqlite3")
    assert len(settings["SECRET_KEY"]) > 50
    assert (settings["POLICIES"], settings["DEBUG"], settings["CSRF_COOKIE_SECURE"]) == ([], False, False)


def test_policies_are_split_at_commas(settings_with):
    assert settings_with(POOLWATCH_POLICIES="a=m:p,,b=m:q")["POLICIES"] == ["a=m:p", "b=m:q"]


@pytest.mark.parametrize("text", ["1", "true", "On", "y", " YES "])
def test_the_spellings_of_on(settings_with, text):
    settings = settings_with(POOLWATCH_DEBUG=text, POOLWATCH_SECURE_COOKIES=text)
    assert (settings["DEBUG"], settings["CSRF_COOKIE_SECURE"]) == (True, True)


@pytest.mark.parametrize("text", ["0", "false", "No", "off"])
def test_the_spellings_of_off(settings_with, text):
    settings = settings_with(POOLWATCH_DEBUG=text, POOLWATCH_SECURE_COOKIES=text, POOLWATCH_PUBLIC_URL="https://a.test")
    assert (settings["DEBUG"], settings["CSRF_COOKIE_SECURE"]) == (False, False)


@pytest.mark.parametrize("more", [{}, {"POOLWATCH_SECURE_COOKIES": ""}, {"POOLWATCH_SECURE_COOKIES": " "}])
def test_cookies_follow_the_public_url(settings_with, more):
    settings = settings_with(POOLWATCH_PUBLIC_URL="https://a.test/tools/", **more)
    assert (settings["CSRF_COOKIE_SECURE"], settings["CSRF_COOKIE_PATH"]) == (True, "/tools/")


def test_a_value_that_starts_with_a_dollar_is_taken_as_it_is(settings_with):
    assert settings_with(POOLWATCH_SECRET_KEY="$KEPT", KEPT="key")["SECRET_KEY"] == "$KEPT"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://u:p%40+@db:5433/d", {"USER": "u", "PASSWORD": "p@+", "HOST": "db", "PORT": 5433, "NAME": "d"}),
        ("postgresql://db/d", {"ENGINE": POSTGRES, "OPTIONS": POSTGRES_WAITS}),
        ("postgres://[::1]:5/d", {"HOST": "::1", "PORT": 5}),
        ("postgres://u@/d?host=a,b&port=1,2", {"HOST": "", "OPTIONS": POSTGRES_WAITS | {"host": "a,b", "port": "1,2"}}),
        ("postgres://%2Frun%2Fpostgresql/d", {"HOST": "/run/postgresql", "NAME": "d"}),
        (
            "postgres://db/d?sslmode=require&connect_timeout=9",
            {"OPTIONS": POSTGRES_WAITS | {"sslmode": "require", "connect_timeout": 9}},
        ),
        ("sqlite:////data/a.db", {"ENGINE": SQLITE, "NAME": "/data/a.db"}),
        ("sqlite:///a.db", {"NAME": "a.db"}),
        ("sqlite://:memory:", {"NAME": ":memory:"}),
    ],
)
def test_the_forms_of_the_database_url(settings_with, url, expected):
    database = settings_with(DATABASE_URL=url)["DATABASES"]["default"]
    assert {key: database[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("DATABASE_URL", "mysql://u:hush@db/d", "must be a postgres:// or sqlite:// URL"),
        ("DATABASE_URL", "postgres://u:hush/@db/d", "percent-encode"),
        ("DATABASE_URL", "postgres://u:hush@a:1,b:2/d", "with one host"),
        ("DATABASE_URL", "postgres://u:hush@db/d?conn_max_age=60", "does not take: conn_max_age"),
        ("DATABASE_URL", "sqlite:///a.db?sslmode=require", "does not take: sslmode"),
        ("POOLWATCH_PUBLIC_URL", "a.test", "must be a URL such as"),
        ("POOLWATCH_GRAFANA_URL", "grafana.test/d/{pool}", "must be a URL that starts with http"),
        ("POOLWATCH_LOGS_URL", "https://logs.test/?key=hush&pod={pod}", "unknown placeholder {pod}; it may use"),
        ("POOLWATCH_LOG_FORMAT", "xml", "must be text or json"),
        ("POOLWATCH_SECURE_COOKIES", "ture", "must be true or false"),
        ("POOLWATCH_DEBUG", "2", "must be true or false"),
    ],
)
def test_a_bad_value_names_its_variable(settings_with, variable, value, said):
    with pytest.raises(ImproperlyConfigured, match=f"^{variable} .*{said}") as raised:
        settings_with(**{variable: value})
    assert "hush" not in str(raised.value)
