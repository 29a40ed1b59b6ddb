"""How long the nodes take to answer each frame of rendered 720p video at 30 Hz.

    PYTHONPATH=test python benchmarks/live.py WORK

It needs what the ROS tests need. The camera is played on the same cores, as raw RGB.
"""

import sys
import tempfile
import time
from itertools import batched, islice
from pathlib import Path

import numpy as np
from nodes import STAGES, TOPICS, System, colcon_install
from sensor_msgs.msg import NavSatFix
from support import EPOCH_S, Messages
from video import prepared

from crossview_loc import open_flight
from crossview_loc.flights.messages import stamp_s
from crossview_loc.ros.replay import copy_fields

RATE_HZ, FRAMES = 30, 900


def play(system, frames):
    """When each frame was sent, and when its answer came, with that answer."""
    records = list(Messages().flight(frames))
    system.connect(records[:4], 5)
    bundles = []
    for bundle in batched(records, 4):
        publishers = [system.publishers[topic] for topic, _, _ in bundle]
        messages = [message for _, _, message in bundle]
        pairs = zip(publishers, messages, strict=True)
        bundles.append([(to, copy_fields(message, to.msg_type())) for to, message in pairs][::-1])
    sent_s, answers = [], {}

    def note(fix):
        answers[round((stamp_s(fix) - EPOCH_S) * RATE_HZ)] = time.perf_counter(), fix

    def spin_until(due_s):
        while (left_s := due_s - time.perf_counter()) > 0:
            system.executor.spin_once(timeout_sec=left_s)

    system.node.create_subscription(NavSatFix, "/crossview/fix", note, 50)
    started_s = time.perf_counter() + 3
    for number, bundle in enumerate(bundles):
        spin_until(started_s + number / RATE_HZ)
        sent_s.append(time.perf_counter())
        for publisher, message in bundle:
            publisher.publish(message)
    spin_until(time.perf_counter() + 1)
    return sent_s, answers


def main():
    _, pack, folder = prepared(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        system = System(colcon_install(Path(scratch)), Path(scratch), outputs=())
        try:
            system.start(STAGES, {"map": pack.path, **TOPICS})
            sent_s, answers = play(system, islice(open_flight(folder), FRAMES))
        finally:
            system.close()
    waits_ms = [
        1e3 * (answers[number][0] - start_s) if number in answers else np.inf
        for number, start_s in enumerate(sent_s)
    ]
    located = sum(fix.status.status == 0 for _, fix in answers.values())
    median_ms, high_ms, worst_ms = np.percentile(waits_ms, [50, 99, 100], method="higher")
    print(f"{len(answers)} of {len(sent_s)} frames answered, {located} with a position")
    print(f"median {median_ms:.0f} ms, 99% {high_ms:.0f} ms, worst {worst_ms:.0f} ms:", end=" ")
    print(f"99% within {high_ms * RATE_HZ / 1e3:.1f} frame intervals")


if __name__ == "__main__":
    main()
