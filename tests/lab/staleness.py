"""The markers with which a scraping Prometheus ends a series. A backfill cannot hold them, so they are sent apart."""

import json
import re
import struct

_STALE = struct.pack("<Q", 0x7FF0000000000002)
_LABEL = re.compile(r'([A-Za-z_]\w*)=("(?:[^"\\]|\\.)*")')
# A gap this many times the one before it is a scrape that lacked the series.
_MISSED = 1.5


class Ends:
    """Watches OpenMetrics lines go by, and notes the first scrape that lacks each series."""

    def __init__(self):
        self._latest = {}
        """For each series, the time of its last sample, and the seconds since the one before."""
        self._in_gaps = []

    def watching(self, lines):
        for line in lines:
            yield line
            if line.startswith("#"):
                continue
            series, _, written = line.rsplit(" ", 2)
            time = float(written)
            before, interval = self._latest.get(series, (time, 0))
            if interval and time - before > _MISSED * interval:
                self._in_gaps.append((series, before + interval))
            self._latest[series] = time, time - before

    def markers(self):
        """Each series with a time. Those that last to the end of the history are still being scraped."""
        end = max((time for time, _ in self._latest.values()), default=0)
        due = [(series, time + interval) for series, (time, interval) in self._latest.items() if interval]
        return sorted([*self._in_gaps, *(each for each in due if each[1] <= end)], key=lambda each: each[1])


def remote_write(markers):
    """The body of a request, as protobuf in a Snappy block of one literal."""
    message = b"".join(_field(1, _series(series, time)) for series, time in markers)
    return _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message


def _series(series, time):
    name, _, written = series.partition("{")
    labels = {"__name__": name} | {key: json.loads(value) for key, value in _LABEL.findall(written)}
    pairs = (_field(1, key.encode()) + _field(2, value.encode()) for key, value in sorted(labels.items()) if value)
    sample = b"\x09" + _STALE + b"\x10" + _varint(round(time * 1000))
    return b"".join(_field(1, pair) for pair in pairs) + _field(2, sample)


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
