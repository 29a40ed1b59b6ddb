"""A video, decoded as a stream, with the subtitles that a DJI aircraft writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from av.video.reformatter import VideoReformatter

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.flights.lens import Lens
from crossview_loc.flights.logs import subtitles
from crossview_loc.flights.logs.log import Log
from crossview_loc.flights.series import Gnss
from crossview_loc.geo.camera import WORKING_SIDE_PX
from crossview_loc.images import MAX_PIXELS, TOO_LARGE
from crossview_loc.records import BadFrame, Frame


class VideoFlight:
    """Frames go by their number, and by their seconds from the start."""

    def __init__(self, path: Path, config: Config, log: Log | None = None) -> None:
        self._path, self._lens = path, Lens(config)
        with _opened(path) as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / av.time_base
            self._count = stream.frames or round(seconds * (stream.average_rate or 0))
            self.span_s = 0.0, seconds or np.inf
            if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
                raise CrossviewError(f"{path}: each {TOO_LARGE}")
        self._log = log or subtitles_of(path, config)
        if not (self._lens.is_given or self._log.focals_35_mm):
            raise CrossviewError(
                f"{path} does not record its field of view: give --hfov or --calibration"
            )

    def __len__(self) -> int:
        """An estimate, where the file does not say."""
        return self._count

    def gnss(self) -> Gnss:
        return self._log.gnss

    def __iter__(self) -> Iterator[Frame | BadFrame]:
        reformatter, start_s = VideoReformatter(), None
        with _opened(self._path) as container:
            stream = container.streams.video[0]
            stream.cctx.thread_type = "AUTO"
            aspect = float(stream.sample_aspect_ratio or 1)
            period_s = 1 / float(stream.guessed_rate or 30)
            for number, picture in enumerate(_pictures(container)):
                name = f"{number:06d}"
                if picture is None or picture.is_corrupt:
                    yield BadFrame(name, None, "corrupt image")
                    continue
                # A bare stream has no stamps.
                shown_s = number * period_s if picture.time is None else picture.time
                start_s = shown_s - number * period_s if start_s is None else start_s
                yield self._frame(reformatter, picture, aspect, name, shown_s - start_s)

    def _frame(
        self,
        scaler: VideoReformatter,
        given: av.VideoFrame,
        aspect: float,
        name: str,
        time_s: float,
    ) -> Frame | BadFrame:
        full_px, turns = (given.width, given.height), round(given.rotation / 90) % 4
        factor = max(1, max(full_px) // WORKING_SIDE_PX)
        size_px = round(given.width * aspect / factor), round(given.height / factor)
        small = scaler.reformat(given, *size_px, "rgb24", interpolation="AREA")
        image = np.ascontiguousarray(np.rot90(small.to_ndarray(), turns), np.uint8)
        if turns % 2:
            full_px, size_px = full_px[::-1], size_px[::-1]
        try:
            camera = self._lens.camera(size_px, focal_35_mm=self._log.focal_35_mm(time_s))
        except NoFixError as reason:
            return BadFrame(name, time_s, str(reason))
        return self._log.filled(
            Frame(image, camera, name=name, time_s=time_s, full_size_px=full_px)
        )


def subtitles_of(video: Path, config: Config) -> Log:
    """From the file of the same name beside it, or else from inside it. It may be empty."""
    for other in sorted(video.parent.iterdir()):
        if other.name.lower() == f"{video.stem}.srt".lower():
            return subtitles.read(other, config)
    return subtitles.from_cues(video, _embedded_cues(video), config)


def _embedded_cues(video: Path) -> Iterator[tuple[float, str]]:
    with _opened(video) as container:
        if not container.streams.subtitles:
            return
        pictures, stream = container.streams.video[0], container.streams.subtitles[0]
        start_s = float((pictures.start_time or 0) * (pictures.time_base or 0))
        pictures.discard = Discard.all
        for packet in container.demux(stream):
            if packet.pts is not None and packet.time_base:
                # MP4 puts a length before the text, which spoils none of the fields.
                text = bytes(packet).decode(errors="replace")
                yield float(packet.pts * packet.time_base) - start_s, text


def _pictures(container: InputContainer) -> Iterator[av.VideoFrame | None]:
    """`None` stands for a packet that cannot be decoded, or for a file that breaks off."""
    try:
        for packet in container.demux(container.streams.video[0]):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield None
    except av.FFmpegError:
        yield None


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        # An absolute path, or FFmpeg would take a name with a colon for a protocol.
        with av.open(path.resolve().as_posix()) as container:
            if not (container.streams.video and container.streams.video[0].cctx):
                raise CrossviewError(f"{path} holds no picture that can be decoded: give a video")
            yield container
    except av.FFmpegError as error:
        raise CrossviewError(
            f"cannot read {path} as a video ({error.strerror}): copy it again or repair it"
        ) from error
