"""A MAVLink link that may drop at any time, and is opened again until it returns."""

import contextlib
import math
import select
import threading
import time
from collections.abc import Callable
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import common

from crossview_loc.autopilot.fields import PERIOD_S
from crossview_loc.autopilot.telemetry import WANTED_HZ
from crossview_loc.config import Autopilot

_HEARTBEAT_S = 1.0
_ASK_AGAIN_S = 5.0
_SILENCE_S = 3.0
_REOPEN_S = 0.5


class Link:
    """`gps_input` gives that message's fields as of now. `receive` gets the vehicle's messages."""

    def __init__(
        self,
        settings: Autopilot,
        gps_input: Callable[[], dict[str, Any]],
        receive: Callable[[Any], None],
    ) -> None:
        self._settings, self._gps_input, self._receive = settings, gps_input, receive
        self.fault = "not opened yet"

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                port = mavutil.mavlink_connection(self._settings.mavlink, retries=0)
                with contextlib.closing(port):
                    self._serve(port, stopping)
            except OSError as error:
                self.fault = error.strerror or str(error)
                stopping.wait(_REOPEN_S)

    def _serve(self, port: Any, stopping: threading.Event) -> None:
        system = self._settings.system_id
        codec = common.MAVLink(port, system, common.MAV_COMP_ID_VISUAL_INERTIAL_ODOMETRY)
        codec.robust_parsing = True
        tasks = [(_HEARTBEAT_S, self._beat), (_ASK_AGAIN_S, self._ask_for_telemetry)]
        if self._settings.gps_input:
            tasks.append((PERIOD_S, self._send_position))
        due_s, heard_s = [-math.inf] * len(tasks), time.monotonic()
        is_new = True
        while not stopping.is_set():
            if (now_s := time.monotonic()) - heard_s > _SILENCE_S:
                raise TimeoutError(f"nothing is heard from system {system}")
            for number, (period_s, task) in enumerate(tasks):
                if now_s >= due_s[number]:
                    due_s[number] = now_s + period_s
                    task(codec)
            if not select.select([port.fd], [], [], min(min(due_s) - now_s, 0.1))[0]:
                continue
            if not (data := port.recv(4096)):
                raise ConnectionError("the other end has closed it")
            for message in codec.parse_buffer(data) or ():
                if message.get_srcSystem() == system and message.get_type() != "BAD_DATA":
                    heard_s, self.fault = now_s, ""
                    if is_new:  # A listening port has only now learnt where to send.
                        is_new = False
                        self._ask_for_telemetry(codec)
                    self._receive(message)

    def _beat(self, codec: Any) -> None:
        kind = common.MAV_TYPE_ONBOARD_CONTROLLER, common.MAV_AUTOPILOT_INVALID
        codec.heartbeat_send(*kind, 0, 0, common.MAV_STATE_ACTIVE)

    def _ask_for_telemetry(self, codec: Any) -> None:
        """Again and again, since an autopilot that reboots forgets."""
        target = self._settings.system_id, common.MAV_COMP_ID_AUTOPILOT1
        for number, rate_hz in WANTED_HZ.values():
            request = common.MAV_CMD_SET_MESSAGE_INTERVAL, 0, number, 1e6 / rate_hz
            codec.command_long_send(*target, *request, 0, 0, 0, 0, 0)

    def _send_position(self, codec: Any) -> None:
        codec.gps_input_send(time_usec=time.time_ns() // 1000, **self._gps_input())
