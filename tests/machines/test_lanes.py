"""Two ends of a link, joined by a wire that the test pumps."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from acpmux.machines.link.lanes import DATA, HEADER, OPEN, WINDOW, Link


class Sink(asyncio.Protocol):
    def __init__(self):
        self.data, self.lost = bytearray(), False

    def connection_made(self, transport):
        self.lane = transport

    def data_received(self, data):
        self.data += data

    def connection_lost(self, exc):
        self.lost = True


class End(asyncio.Transport):
    def __init__(self, *, dialer):
        self.sent, self.sinks = bytearray(), []
        self.link = Link(self._accept, 1000, dialed_by_us=dialer)
        self.link.connection_made(self)

    def _accept(self):
        self.sinks.append(Sink())
        return self.sinks[-1]

    def write(self, data):
        self.sent += data

    def is_closing(self):
        return False

    def abort(self):
        pass


async def pump(near, far, size=1 << 30):
    await asyncio.sleep(0)
    while near.sent or far.sent:
        for source, target in ((near, far), (far, near)):
            target.link.data_received(bytes(source.sent[:size]))
            del source.sent[:size]
        await asyncio.sleep(0)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.binary(max_size=20), st.sampled_from([1, 3000]))), st.integers(50, 70_000)
)
def test_each_lane_gets_its_own_bytes_in_order_however_the_wire_cuts_them(writes, size):
    async def scenario():
        near, far = End(dialer=True), End(dialer=False)
        lanes, expected = [near.link.open(Sink()) for _ in range(3)], [b""] * 3
        for number, data, times in writes:
            lanes[number].write(data * times)
            expected[number] += data * times
        await pump(near, far, size)
        assert [sink.data for sink in far.sinks] == expected

    asyncio.run(scenario())


def test_bulk_neither_goes_before_a_later_small_write_nor_past_a_reader_that_paused():
    async def scenario():
        near, far = End(dialer=True), End(dialer=False)
        bulk, chat = near.link.open(Sink()), near.link.open(Sink())
        await pump(near, far)
        far.sinks[0].lane.pause_reading()
        bulk.write(bytes(5 * WINDOW))
        chat.write(b"hello")
        await asyncio.sleep(0)
        assert near.sent.index(b"hello") < WINDOW // 8
        await pump(near, far)
        assert [len(sink.data) for sink in far.sinks] == [WINDOW, 5]
        far.sinks[0].lane.resume_reading()
        await pump(near, far)
        assert len(far.sinks[0].data) == 5 * WINDOW

    asyncio.run(scenario())


def test_stray_output_or_more_than_the_window_ends_the_link():
    async def ending(data):
        far = End(dialer=False)
        far.link.data_received(HEADER.pack(OPEN, 1, 0))
        far.sinks[0].lane.pause_reading()
        far.link.data_received(data)
        assert far.sinks[0].lost
        return far.link.ended.result()

    assert "something else wrote" in asyncio.run(ending(b"You have new mail.\n"))
    assert "more than" in asyncio.run(ending((HEADER.pack(DATA, 1, WINDOW) + bytes(WINDOW)) * 2))
