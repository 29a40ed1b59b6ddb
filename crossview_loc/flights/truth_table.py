"""A table of true positions, by file or by time."""

from pathlib import Path

from crossview_loc.errors import CrossviewError
from crossview_loc.flights.series import Gnss, on_earth
from crossview_loc.tables import read_table

TRUTH_TABLE = "truth.csv"


def read_truth_table(path: Path) -> Gnss:
    gnss = Gnss(path.name)
    for row in read_table(path, ("lat", "lon")):
        if "error_m" in row.columns and "status" in row.columns:
            raise CrossviewError(
                f"{path} is this program's own output: give a receiver's positions"
            )
        lat_deg, lon_deg = row.number("lat"), row.number("lon")
        if lat_deg is None or lon_deg is None or lat_deg == lon_deg == 0:
            continue
        if (place := on_earth(lat_deg, lon_deg)) is None:
            raise CrossviewError(
                f"{row.where}: {lat_deg:g}, {lon_deg:g} is not on Earth: "
                + ("lat and lon are swapped" if on_earth(lon_deg, lat_deg) else "give degrees")
            )
        if (name := row.text("file")) and gnss.by_name.setdefault(name, place) != place:
            raise CrossviewError(f"{row.where} gives {name} a second position: remove one")
        if (time_s := row.time_s()) is not None:
            gnss.add(time_s, *place)
    return gnss
