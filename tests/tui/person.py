"""Someone at the terminal UI, who knows only what is on the screen."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager

from textual import events

from acpmux.client.connector import Connector
from acpmux.tui.app import Tui
from acpmux.tui.page.request_card import SETTLING_SECONDS
from tests.mux import PATIENCE


def in_loop(test):
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


@asynccontextmanager
async def person(mux, chat=None, size=(120, 40)):
    mux.client.daemon()
    app = Tui(Connector(mux.home), chat and mux.client.info(chat)["sessionId"])
    async with app.run_test(size=size, notifications=True) as pilot:
        someone = Person(pilot)
        await someone.until(lambda: app.pane.page or (not chat and "Welcome" in someone.screen))
        yield someone


class Person:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        with self.app._context():
            return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE / 2
        while not condition():
            assert time.monotonic() < deadline and self.app.is_running, self.screen
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def sees_no(self, text):
        await self.until(lambda: text not in self.screen)

    def rushes(self, *keys):
        """All at once, as over a slow ssh."""
        for key in keys:
            self.app.post_message(events.Key({" ": "space"}.get(key, key), key if len(key) == 1 else None))

    async def until_keys_work(self):
        typeahead = self.app.typeahead
        await self.until(lambda: not typeahead._pause and not typeahead._waiting)

    async def presses(self, *keys):
        await self.until_keys_work()
        await self.pilot.press(*keys)

    async def pastes(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause()

    async def says(self, text):
        await self.pastes(text)
        await self.presses("enter")

    async def picks(self, label):
        await self.sees("Type to narrow")
        self.rushes(*label)
        await self.sees(f"> {label}")
        await self.presses("enter")

    async def runs(self, label):
        await self.presses("ctrl+p")
        await self.picks(label)

    async def answers(self, number):
        await self.sees(f" {number}  ")
        await asyncio.sleep(SETTLING_SECONDS)  # which the card waits too
        await self.presses(str(number))

    def place(self, text):
        return next((line.index(text), y) for y, line in enumerate(self.screen.split("\n")) if text in line)

    async def clicks(self, text, button=1):
        await self.sees(text)
        await self.pilot.pause()
        x, y = self.place(text)
        await self.pilot.click(offset=(x + 1, y), button=button)

    async def drags(self, start, end):
        await self.pilot.mouse_down(offset=start)
        await self.pilot.hover(offset=end)
        await self.pilot.mouse_up(offset=end)
