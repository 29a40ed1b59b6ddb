"""Tells when GNSS and vision part. It only reports: nothing flows from it to the localizer."""

from crossview_loc.geo.geodesy import haversine_m

# `error_m` misses one time in twenty, so an alarm takes more, and the receiver's own error.
_ERROR_SHARE = 1.25
_GNSS_ERROR_M = 5.0
_SAMPLES, _SECONDS = 3, 2.0


class Watchdog:
    def __init__(self) -> None:
        self.apart_m = 0.0
        self.is_alarmed = False
        self._against = 0
        self._since_s = 0.0

    def compare(
        self,
        time_s: float,
        vision_deg: tuple[float, float],
        error_m: float,
        gnss_deg: tuple[float, float],
    ) -> bool:
        """Whether the alarm is on. Both raising and clearing it take a run of samples."""
        self.apart_m = float(haversine_m(*vision_deg, *gnss_deg))
        if (self.apart_m > _ERROR_SHARE * error_m + _GNSS_ERROR_M) == self.is_alarmed:
            self._against = 0
            return self.is_alarmed
        if not self._against:
            self._since_s = time_s
        self._against += 1
        is_brief = 0 < time_s - self._since_s < _SECONDS
        if self._against >= _SAMPLES and not is_brief:
            self.is_alarmed, self._against = not self.is_alarmed, 0
        return self.is_alarmed
