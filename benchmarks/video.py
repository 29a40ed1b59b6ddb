"""Navigation on rendered video, over an invented flat landscape.

    python benchmarks/video.py WORK [TRIAL ...]

rate      a 720p, 30 Hz frame folder, through `localize`
drift     no fix after the first, with a camera that looks down and one that looks ahead
blackout  10 s of black frames, at several places
spoof     GNSS drawn away at 1 m/s
hour      memory over an hour of frames

The flight is kept in WORK, and rendered only if it is absent.
"""

import math
import time
from dataclasses import replace
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
from trials import chosen

from crossview_loc import Attitude, Camera, Localizer, load_config, localize, open_flight
from crossview_loc.flights.rendered import Conditions, RenderedFlight
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.cache import open_map
from crossview_loc.maps.landscape import write_landscape
from crossview_loc.navigation.watchdog import Watchdog

SPEED_M_S, RADIUS_M = 15.0, 170.0
_LIGHT = Conditions(gain_rgb=(1.1, 0.9, 0.8), gamma=1.2, blur_px=1.0, noise=3)


def circuit(raster, seconds, rate_hz=10, width_px=640, pitch_deg=-88):
    """Clockwise about the map's centre from due west, rocking and climbing a little."""
    poses = []
    for time_s in np.arange(round(seconds * rate_hz)) / rate_hz:
        angle_rad = SPEED_M_S * time_s / RADIUS_M
        east_m, north_m = -RADIUS_M * math.cos(angle_rad), RADIUS_M * math.sin(angle_rad)
        heading_deg = (math.degrees(angle_rad) + 4 * math.sin(0.9 * time_s)) % 360
        tilt_deg = pitch_deg + 3 * math.sin(1.7 * time_s), 6 + 4 * math.sin(2.3 * time_s)
        poses.append(Pose(east_m, north_m, 100 + 8 * math.sin(time_s / 5), heading_deg, *tilt_deg))
    camera = Camera.from_hfov(width_px, width_px * 9 // 16, 72)
    return RenderedFlight(raster, poses, camera, _LIGHT, rate_hz)


def as_measured(frames):
    """Telemetry with noise, a compass 8 degrees out, and a height 10% out."""
    random = np.random.default_rng(0)
    for frame in frames:
        known = frame.attitude
        angles_deg = random.normal((known.heading_deg + 8, known.pitch_deg, known.roll_deg), 0.5)
        height_agl_m = random.normal(1.1 * frame.height_agl_m, 0.3)
        yield replace(frame, attitude=Attitude(*angles_deg.tolist()), height_agl_m=height_agl_m)


def misses_m(estimates, truth):
    """NaN where there is no position."""
    fixes = (estimate.position for estimate in estimates)
    places = [(fix.lat_deg, fix.lon_deg) if fix else (np.nan, np.nan) for fix in fixes]
    return haversine_m(*np.transpose(places), *np.transpose(truth))


def drift_share(pack, frames, truth):
    """The worst error over the distance flown, from 100 m on, and the last estimate."""
    settings = {"navigation.match_period_s": 900, "accuracy.max_error_m": 1e3}
    estimates = list(map(Localizer(pack, load_config(None, settings)).locate, frames))
    flown_m = SPEED_M_S * np.array([estimate.time_s for estimate in estimates])
    return (misses_m(estimates, truth) / np.maximum(flown_m, 1))[flown_m > 100].max(), estimates


def blacked_out(frames, start_s, end_s):
    for frame in frames:
        is_dark = start_s <= frame.time_s < end_s
        yield replace(frame, image=np.zeros_like(frame.image)) if is_dark else frame


def drawn_away_m(estimates, truth, pack, bearing_deg, start_s=3.0):
    """How far GNSS had been drawn when the alarm came."""
    watchdog = Watchdog()
    for estimate, place in zip(estimates, truth, strict=True):
        drawn_m, fix = max(estimate.time_s - start_s, 0), estimate.position
        way = np.array([math.sin(math.radians(bearing_deg)), math.cos(math.radians(bearing_deg))])
        gnss = pack.frame.to_lat_lon_deg(*(pack.frame.to_east_north_m(*place) + drawn_m * way))
        if fix and watchdog.compare(estimate.time_s, (fix.lat_deg, fix.lon_deg), fix.error_m, gnss):
            return drawn_m
    return math.inf


def prepared(work):
    """The pack, and 45 s of 720p at 30 Hz as a frame folder."""
    work.mkdir(exist_ok=True)
    raster, folder = work / "map.tif", work / "flight"
    if not (folder / "truth.csv").exists():
        write_landscape(raster, side_m=1000, seed=7)
        circuit(raster, 45, 30, 1280).save(folder)
    return raster, open_map(raster), folder


def rate(raster, pack, folder):
    started_s = time.perf_counter()
    metrics = localize(folder, pack.path, folder.parent / "run", truth=folder / "truth.csv")
    print(f"{metrics}\n{metrics.frames / 30 / (time.perf_counter() - started_s):.1f} x real time")


def drift(raster, pack, folder):
    for pitch_deg in (-88, -45):
        flight = circuit(raster, 60, pitch_deg=pitch_deg)
        share, estimates = drift_share(pack, as_measured(flight), flight.truth())
        tracked_s = max(one.time_s for one in estimates if one.position.error_m < 35)
        print(f"pitch {pitch_deg}: at most {share:.1%} of the distance over 900 m;", end=" ")
        print(f"by default lost after {SPEED_M_S * tracked_s:.0f} m")


def blackout(raster, pack, folder):
    for start_s in (5, 15, 25):
        frames = islice(open_flight(folder), 30 * (start_s - 2), 30 * (start_s + 14))
        estimates = map(Localizer(pack).locate, blacked_out(frames, start_s, start_s + 10))
        back_s = next(e.time_s for e in estimates if e.position and e.time_s >= start_s)
        print(f"back {back_s - start_s - 10:.2f} s after the blackout from {start_s} s")


def spoof(raster, pack, folder):
    estimates = list(map(Localizer(pack).locate, as_measured(open_flight(folder))))
    truth = circuit(raster, 45, 30).truth()
    print([round(drawn_away_m(estimates, truth, pack, way)) for way in range(0, 360, 90)], "m")


def held_mb():
    """Now, and less mapped pages. A peak would hide growth under that of packing the map."""
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) / 1024


def hour(raster, pack, folder):
    """Back and forth along the flight's first 20 s."""
    frames = list(circuit(raster, 20, 30))
    localizer, located = Localizer(pack), 0
    for number, frame in zip(count(1), islice(cycle(frames + frames[-2:0:-1]), 30 * 3600)):
        located += bool(localizer.locate(replace(frame, time_s=number / 30)).position)
        if number % (30 * 600) == 0 or number == 30 * 60:
            print(f"{number // 1800} min: {located} of {number}, {held_mb():.0f} MB", flush=True)


def main():
    work, trials = chosen(__doc__, rate, drift, blackout, spoof, hour)
    for trial in trials:
        trial(*prepared(work))


if __name__ == "__main__":
    main()
