"""Moves a live page on, without waiting for the server."""

from playwright.sync_api import expect


class Socket:
    """Takes the server's place on a page's socket, so that the test decides what is pushed and when."""

    def __init__(self, page):
        self._page = page
        self._routes = []
        page.route_web_socket("**/ws/**", lambda route: self._routes.append(route))

    def push(self, later=0, **fragments):
        while not self._routes:
            self._page.wait_for_timeout(20)
        now = f"{pulse(self._page) + later + 0.1:.1f}"
        swaps = "".join(f'<div id="{name}" hx-swap-oob="innerMorph">{html}</div>' for name, html in fragments.items())
        self._routes[-1].send(f'{swaps}<span id="pulse" hx-swap-oob="outerMorph" data-now="{now}" hidden></span>')
        expect(self._page.locator("#pulse")).to_have_attribute("data-now", now)


def pulse(page):
    return float(page.locator("#pulse").get_attribute("data-now"))
