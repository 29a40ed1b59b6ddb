"""Videos, photos and autopilot logs, written here. No aircraft made them."""

import math
import struct
from datetime import UTC, datetime
from fractions import Fraction

import av
import PIL.Image
from PIL.ExifTags import GPS, IFD, Base
from pymavlink.dialects.v20 import ardupilotmega

MILLISECOND = Fraction(1, 1000)


def write_video(path, timed_images, cues=(), rotation_deg=0, crf=18):
    with av.open(str(path), "w") as container:
        options = {"crf": str(crf), "preset": "veryfast"}
        stream = container.add_stream("libx264", 30, options, time_base=MILLISECOND)
        stream.set_display_rotation(rotation_deg)
        texts = container.add_mux_stream("subrip", time_base=MILLISECOND) if cues else None
        for number, (time_s, image) in enumerate(timed_images):
            if number == 0:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round(1000 * time_s), MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        for time_s, text in cues:
            packet = av.Packet(text.encode())
            packet.stream, packet.time_base, packet.duration = texts, MILLISECOND, 30
            packet.pts = packet.dts = round(1000 * time_s)
            container.mux(packet)
    return path


def cue(frame, place_deg, focal_mm):
    known, (lat_deg, lon_deg) = frame.attitude, place_deg
    return frame.time_s, (
        f"[focal_len: {focal_mm:.2f}] [latitude: {lat_deg:.7f}] [longitude: {lon_deg:.7f}]"
        f" [rel_alt: {frame.height_agl_m:.3f} abs_alt: 500.000]"
        f" [gb_yaw: {known.heading_deg:.1f} gb_pitch: {known.pitch_deg:.1f} gb_roll: 0.0]"
    )


def write_srt(path, cues):
    def clock(time_s):
        return f"{datetime.fromtimestamp(time_s, UTC):%H:%M:%S,%f}"[:-3]

    blocks = (
        f"{number}\n{clock(time_s)} --> {clock(time_s + 0.03)}\n{text}\n\n"
        for number, (time_s, text) in enumerate(cues, 1)
    )
    path.write_text("".join(blocks))
    return path


def write_photo(path, image, unix_s=None, place_deg=None, focal_mm=24, orientation=1, **dji):
    exif = PIL.Image.Exif()
    exif[Base.Orientation] = orientation
    exif[IFD.Exif] = {Base.FocalLengthIn35mmFilm: focal_mm}
    if unix_s is not None:
        taken = f"{datetime.fromtimestamp(unix_s, UTC):%Y:%m:%d %H:%M:%S}"
        exif[IFD.Exif] |= {Base.DateTimeOriginal: taken}
    if place_deg:
        lat_deg, lon_deg = place_deg
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "NS"[lat_deg < 0],
            GPS.GPSLatitude: (*divmod(abs(lat_deg) * 60 // 1, 60), abs(lat_deg) * 3600 % 60),
            GPS.GPSLongitudeRef: "EW"[lon_deg < 0],
            GPS.GPSLongitude: (*divmod(abs(lon_deg) * 60 // 1, 60), abs(lon_deg) * 3600 % 60),
        }
    fields = " ".join(f'drone-dji:{name}="{value}"' for name, value in dji.items())
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF '
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description '
        f'xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {fields}/></rdf:RDF></x:xmpmeta>'
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(image).save(path, quality=95, exif=exif, xmp=xmp.encode())
    return path


def gimbal(yaw_deg, pitch_deg, roll_deg=0):
    angles_deg = {"Yaw": yaw_deg, "Pitch": pitch_deg, "Roll": roll_deg}
    return {f"Gimbal{axis}Degree": f"{angle:+.2f}" for axis, angle in angles_deg.items()}


# In each log the aircraft is level, turns 10 degrees a second from 350, and climbs 1 m a second
# from 100 m. Its receiver is in the second slot and moves north from 47, 8. The first slot is fed
# by MAVLink and, like the fused position, is a degree out. The log starts 50 s after power on.
UNIX_S, BOOT_S = 1_800_000_000, 50
SECONDS = [step / 5 for step in range(51)]


def write_tlog(path):
    mav = ardupilotmega.MAVLink(None, srcSystem=1, srcComponent=1)
    with path.open("wb") as file:
        for t in SECONDS:
            ms, lat = round(1e3 * (BOOT_S + t)), round(47e7 + 1e3 * t)
            for message in (
                mav.attitude_encode(ms, 0, 0, math.radians(10 * t - 10), 0, 0, 0),
                mav.global_position_int_encode(
                    ms,
                    48 * 10**7,
                    8 * 10**7,
                    round(1e3 * (600 + t)),
                    round(1e3 * (100 + t)),
                    *[0] * 4,
                ),
                mav.gps_raw_int_encode(0, 3, 48 * 10**7, 8 * 10**7, 0, 140, 0, 0, 0, 6),
                mav.gps2_raw_encode(0, 3, lat, 8 * 10**7, 0, 70, 0, 0, 0, 17, 0, 0),
            ):
                file.write(struct.pack(">Q", round(1e6 * (UNIX_S + t))) + message.pack(mav))
    return path


def write_dataflash(path):
    kinds = {
        "FMT": ("BBnNZ", "<BB4s16s64s", "Type,Length,Name,Format,Columns"),
        "PARM": ("QNf", "<Q16sf", "TimeUS,Name,Value"),
        "ATT": ("Qfff", "<Qfff", "TimeUS,Roll,Pitch,Yaw"),
        "POS": ("QLLff", "<Qiiff", "TimeUS,Lat,Lng,Alt,RelHomeAlt"),
        "GPS": ("QBBIHLLf", "<QBBIHiif", "TimeUS,I,Status,GMS,GWk,Lat,Lng,Spd"),
    }
    numbers = {name: number for number, name in enumerate(kinds, 128)}

    def record(name, *values):
        return bytes([0xA3, 0x95, numbers[name]]) + struct.pack(kinds[name][1], *values)

    data = b"".join(
        record(
            "FMT", numbers[n], struct.calcsize(packing) + 3, *map(str.encode, (n, letters, names))
        )
        for n, (letters, packing, names) in kinds.items()
    )
    data += record("PARM", BOOT_S * 10**6, b"GPS1_TYPE", 14)
    for t in SECONDS:
        us = round(1e6 * (BOOT_S + t))
        week, ms = divmod(round(1e3 * (UNIX_S + t - 315_964_800 + 18)), 604_800_000)
        data += record("ATT", us, 0, 0, (350 + 10 * t) % 360)
        data += record("POS", us, 48 * 10**7, 8 * 10**7, 600 + t, 100 + t)
        data += record("GPS", us, 0, 3, ms, week, 48 * 10**7, 8 * 10**7, 0)
        data += record("GPS", us, 1, 3, ms, week, round(47e7 + 1e3 * t), 8 * 10**7, 0)
    path.write_bytes(data)
    return path


def write_ulog(path):
    def record(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    topics = {
        "vehicle_attitude": "float[4] q;",
        "vehicle_local_position": "float z;float ref_alt;bool z_valid;bool z_global;",
        "home_position": "float z;",
        "vehicle_global_position": "double lat;double lon;",
        "sensor_gps": "uint64_t time_utc_usec;double latitude_deg;double longitude_deg;"
        "uint8_t fix_type;",
    }
    data = b"ULog\x01\x12\x35\x01" + struct.pack("<Q", BOOT_S * 10**6)
    for name, fields in topics.items():
        data += record(b"F", f"{name}:uint64_t timestamp;{fields}".encode())
    for number, name in enumerate(topics):
        data += record(b"A", struct.pack("<BH", 0, number) + name.encode())
    for t in SECONDS:
        half_rad = math.radians(10 * t - 10) / 2
        for number, (packing, *values) in enumerate(
            [
                ("4f", math.cos(half_rad), 0, 0, math.sin(half_rad)),
                ("ff??", -95 - t, 505, True, True),
                ("f", 5),
                ("dd", 48, 8),
                ("QddB", round(1e6 * (UNIX_S + t)), 47 + 1e-4 * t, 8, 3),
            ]
        ):
            us = round(1e6 * (BOOT_S + t))
            data += record(b"D", struct.pack(f"<HQ{packing}", number, us, *values))
    path.write_bytes(data)
    return path
