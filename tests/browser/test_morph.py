"""static/core/morph.js, which applies every push, on HTML of the tests' own."""

import pytest
from playwright.sync_api import expect

LONG_TEXT = "<pre class='text'>" + "line\n" * 200 + "</pre>"


@pytest.fixture
def morph(page, demo):
    """Morphs the page's main part, and checks that it has become the given HTML if `exactly`."""
    page.goto(f"{demo.url}/runbook/")

    def apply(html, exactly=True):
        main = page.locator("main")
        main.evaluate("(main, html) => htmx.swap(main, html, {swapStyle: 'morph'}, {contextElement: main})", html)
        if exactly:
            assert main.inner_html() == html.replace("'", '"')

    return apply


def test_any_content_becomes_any_other(morph):
    contents = [
        "",
        "only text",
        "a<b>b</b>c<i>d</i>e",
        "<i title='t'>d</i><b>b</b>",
        "<p id='x'>1</p> <p id='y'>2</p> <p>3</p>",
        "<p>3</p><p id='y' class='new'>two</p>text<div id='x'>1</div>",
        "<svg viewBox='0 0 1 1'><rect width='5%'></rect></svg>",
        "<svg viewBox='0 0 2 2'><line x1='1'></line><rect width='9%'></rect></svg>",
    ]
    for before in contents:
        for after in contents:
            morph(before)
            morph(after)


def test_a_notice_that_comes_and_goes_leaves_the_selection_and_the_scroll(page, morph):
    rest = f"<p class='sentence'>chosen</p>\n{LONG_TEXT}"
    morph(rest)
    page.locator(".sentence").select_text()
    page.locator("pre").evaluate("element => element.scrollTop = 120")
    for html in (f"\n<p class='notice'>new</p>\n{rest}", rest):
        morph(html)
        assert page.evaluate("getSelection().toString()") == "chosen"
        assert page.locator("pre").evaluate("element => element.scrollTop") == 120


def test_a_row_that_moves_keeps_its_focus_typed_text_and_open_state(page, morph):
    other = "<p id='other'>other</p>"
    row = "<details id='row'><summary>row</summary><input></details>"
    morph(other + row)
    page.locator("summary").click()
    field = page.locator("#row input")
    field.fill("typed")
    morph(row + other, exactly=False)
    expect(page.locator("main > :first-child")).to_have_id("row")
    expect(field).to_be_focused()
    expect(field).to_have_value("typed")
    expect(field).to_be_visible()


def test_a_selection_outlasts_a_move_of_its_row_and_a_change_of_the_figure_beside_it(page, morph):
    morph("<p id='a'>a</p> <p id='b'>b</p> <p id='row'>9 requests of team-ocr expired</p>")
    page.locator("#row").evaluate("row => getSelection().setBaseAndExtent(row.firstChild, 14, row.firstChild, 22)")
    morph("<p id='row'>241 requests of team-ocr expired</p> <p id='a'>a</p> <p id='b'>b</p>")
    assert page.evaluate("getSelection().toString()") == "team-ocr"
