"""The autopilot's end of a MAVLink link, on loopback."""

import socket
import time
from collections import Counter

from pymavlink import mavutil
from pymavlink.dialects.v20 import common


class Vehicle:
    def __init__(self, kind, number=None):
        if number is None:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                number = probe.getsockname()[1]
        self.number, self.counts, self._unread = number, Counter(), []
        self.address = f"{'udpout' if kind == 'udpin' else 'tcp'}:127.0.0.1:{number}"
        self.port = mavutil.mavlink_connection(f"{kind}:127.0.0.1:{number}")
        self.mav = common.MAVLink(self.port, 1, 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.port.close()

    def poll(self):
        """What has come. It answers each heartbeat with its own."""
        messages = []
        while data := self.port.recv(4096):
            messages += self.mav.parse_buffer(data) or ()
        if any(message.get_type() == "HEARTBEAT" for message in messages):
            self.mav.heartbeat_send(2, common.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 4)
        return messages

    def next(self, kind, is_wanted=bool):
        deadline_s = time.monotonic() + 60
        while time.monotonic() < deadline_s:
            self._unread += self.poll()
            while self._unread:
                message = self._unread.pop(0)
                self.counts[message.get_type()] += 1
                if message.get_type() == kind and is_wanted(message):
                    return message
            time.sleep(0.01)
        raise TimeoutError(f"no such {kind} came")
