"""The formatter indents templates but never wraps them, and scripts and styles have no formatter."""

from tests.lab.processes import ROOT

LONGEST_LINE = 120


def test_no_line_of_a_template_script_or_style_is_too_long():
    paths = [*ROOT.glob("templates/**/*.html"), *ROOT.glob("static/**/*.js"), *ROOT.glob("static/**/*.css")]
    assert paths
    too_long = []
    for path in paths:
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            if len(line) > LONGEST_LINE:
                too_long.append(f"{path.relative_to(ROOT)}:{number}")
    assert too_long == []
