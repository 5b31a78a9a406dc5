"""What every websocket does: admit a viewer, push a view, and keep checking the viewer's rights."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.http import Http404

from dashboard.access import open_pages
from dashboard.access.admission import Admission
from dashboard.access.rights import FRESH_SECONDS
from dashboard.access.viewer import Viewer
from dashboard.live.feed import View
from dashboard.live.hub import Hub
from dashboard.quota import Quota
from flowcontrol.clock import Clock
from pools.errors import BadInput, Busy, Unavailable
from pools.reviews import User

# Closing codes, which static/core/live.js acts on.
ACCESS_LOST = 4403
OVER_QUOTA = 4429
TRY_AGAIN = 1013

SEND_SECONDS = 20
"""A client that takes no message for this long has stopped reading, and is dropped."""
RECHECK_SECONDS = FRESH_SECONDS / 2
"""How often an open socket checks its viewer: more often than the cached answers expire."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Sockets:
    """What all websockets share. Each finds it in its scope, under "sockets"."""

    admission: Admission
    hub: Hub
    quota: Quota
    clock: Clock


@dataclass(frozen=True, slots=True)
class _Grant:
    """A viewer, and the view that their rights allow."""

    user: User | None
    view: View
    rights: str
    """The comment that tells the page which rights the view rests on."""


class LiveConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """The socket of a live page. It only sends; whatever a client says is ignored. A subclass picks the view."""

    channel_layer_alias = None
    _task: asyncio.Task[None] | None = None
    _sending_since: float | None = None

    def view(self, viewer: Viewer) -> View | None:
        """What this viewer is shown, or None to turn them away. May block."""
        raise NotImplementedError

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels would first hop to a thread to tidy database connections, of which a socket holds none.
        handler = getattr(self, message["type"].replace(".", "_"))
        await handler(message)

    async def connect(self) -> None:
        self._sockets: Sockets = self.scope["sockets"]
        self._ends_at = self._sockets.clock.monotonic() + self._sockets.admission.socket_seconds
        self._task = asyncio.create_task(self._serve())

    async def disconnect(self, code: int) -> None:
        if self._task:
            self._task.cancel()
            # Its traceback leads back here. That cycle would keep the page's snapshot until a garbage collection.
            self._task = None

    async def _serve(self) -> None:
        try:
            await self._show_while_allowed()
        except Busy as error:
            # A refused handshake tells the page nothing.
            await self.accept()
            await self._hang_up(OVER_QUOTA, str(error))
        except (Unavailable, OSError):
            await self._hang_up(TRY_AGAIN)
        except Exception:
            logger.exception("A websocket failed")
            await self._hang_up(TRY_AGAIN)
        else:
            await self._hang_up(ACCESS_LOST)

    async def _hang_up(self, code: int, reason: str | None = None) -> None:
        # The client may have gone already.
        with contextlib.suppress(OSError, RuntimeError):
            await self.close(code, reason)

    async def _show_while_allowed(self) -> None:
        grant = await self._authorize()
        if grant is None:
            if open_pages.viewer_named_by(self.scope):
                # A page would take a refused handshake for an outage, and keep its figures.
                await self.accept()
            return
        with self._sockets.quota.slot(grant.user):
            await self.accept()
            while grant is not None:
                grant = await self._show(grant)

    async def _authorize(self) -> _Grant | None:
        if self._sockets.admission.checks_viewers:
            return await asyncio.to_thread(self._grant)
        return self._grant()

    def _grant(self) -> _Grant | None:
        try:
            viewer = self._sockets.admission.admit(self.scope)
            view = self.view(viewer) if viewer else None
        except (BadInput, Http404):
            return None
        return _Grant(viewer.user, view, open_pages.rights_comment(viewer)) if viewer and view else None

    async def _show(self, shown: _Grant) -> _Grant | None:
        """Pushes one view until the viewer's rights call for another, or for none."""
        sender = asyncio.create_task(self._push(shown))
        try:
            while True:
                await asyncio.wait([sender], timeout=RECHECK_SECONDS)
                self._raise_if_failed(sender)
                if not self._sockets.admission.checks_viewers:
                    continue
                if self._sockets.clock.monotonic() > self._ends_at:
                    raise TimeoutError("the handshake is too old to vouch for the viewer")
                grant = await self._authorize()
                if grant is None or grant.view != shown.view:
                    return grant
        finally:
            sender.cancel()

    def _raise_if_failed(self, sender: asyncio.Task[None]) -> None:
        if sender.done():
            sender.result()
        if self._sending_since is None:
            return
        if self._sockets.clock.monotonic() - self._sending_since > SEND_SECONDS:
            raise TimeoutError("the client has stopped reading")

    async def _push(self, grant: _Grant) -> None:
        hub = self._sockets.hub
        news = asyncio.Event()
        seen = None
        with hub.subscribe(grant.view, news) as feed:
            while True:
                text = feed.message(seen, hub.now()) + (grant.rights if seen is None else "")
                seen = feed.version
                self._sending_since = self._sockets.clock.monotonic()
                await self.base_send({"type": "websocket.send", "text": text})
                self._sending_since = None
                await news.wait()
                news.clear()
