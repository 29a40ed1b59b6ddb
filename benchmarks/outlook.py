"""Where real frames got a fix alone, against the grade of the ground that they show.

python benchmarks/outlook.py
"""

from collections import Counter
from dataclasses import astuple

import numpy as np
from flights import ALONE, FLIGHTS, SHARED

from crossview_loc import Localizer, draw_outlook, open_flight
from crossview_loc.geo.ground_view import area_m2, centroid_m, footprint_m
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.outlook import GRADES


def main():
    for name in FLIGHTS:
        frames = open_flight(SHARED / "flights" / name)
        alone, views = Localizer(SHARED / "flights" / name / "map.tif", ALONE), []
        # Navigation shows where the frames that get no fix alone were taken.
        for frame, estimate in zip(frames, Localizer(alone.pack).smooth(frames), strict=True):
            if known := estimate.position:
                place_m = alone.pack.frame.to_east_north_m(known.lat_deg, known.lon_deg)
                pose = Pose(*place_m, known.height_agl_m, *astuple(known.attitude))
                views.append((footprint_m(frame.camera, pose), bool(alone.locate(frame).position)))
        side_m = np.median([area_m2(outline_m) ** 0.5 for outline_m, _ in views])
        outlook, counts = draw_outlook(alone.pack, side_m), Counter()
        for outline_m, is_fixed in views:
            centre_px = project(outlook.grid.pixel_from_ground, centroid_m(outline_m)[None])[0]
            column, row = centre_px.clip(0, np.array(outlook.grades.shape[::-1]) - 1).astype(int)
            counts[max(outlook.grades[row, column], 0), is_fixed] += 1
        shares = (
            f"{g} {counts[n, 1]} of {counts[n, 0] + counts[n, 1]}" for n, g in enumerate(GRADES)
        )
        print(f"{name}: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
