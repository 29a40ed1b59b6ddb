"""Small trees shaped like the public benchmarks. A view is a shifted, darker crop of its tile."""

import json

import cv2
import numpy as np

TINY = {
    "atrpf": {"backbone": "test_resnet", "layers": 2, "frozen_layers": 0},
    "rgbd_ema": {"backbone": "test_vit", "layers": 2, "adapter_width": 8},
}
QUICK = {"pretrained": False, "size_px": 64, "batch": 4, "steps": 2, "mixed_precision": False}


def tiny(method, **changes):
    """Settings of an encoder that trains in a moment."""
    return TINY[method] | QUICK | changes


def as_arguments(method, **changes):
    settings = tiny(method, **changes).items()
    return ["--method", method, *(f"--set={name}={value}" for name, value in settings)]


def picture(path, place, view=None):
    cells = np.random.default_rng(int(place)).integers(0, 255, (18, 18, 3), np.uint8)
    image = cv2.resize(cells, (144, 144), interpolation=cv2.INTER_NEAREST)
    if view is not None:
        image = (0.7 * image[4 * view :, 4 * view :][:132, :132]).astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, image)


def university(root):
    folders = {"train/": range(8), "test/query_": range(8, 12), "test/gallery_": range(8, 13)}
    for folder, places in folders.items():
        for place in places:
            picture(root / f"{folder}satellite/{place:04}/{place:04}.jpg", place)
            for view in range(3):
                picture(root / f"{folder}drone/{place:04}/image-{view + 1:02}.jpeg", place, view)
    return root


def denseuav(root):
    lines = []
    for place in range(8):
        drone, satellite = ("train/drone", "train/satellite")
        if place >= 4:
            drone, satellite = ("test/query_drone", "test/gallery_satellite")
        for view, height in enumerate((80, 90)):
            picture(root / f"{drone}/{place:06}/H{height}.JPG", place, view)
            for year in ("", "_old"):
                picture(root / f"{satellite}/{place:06}/H{height}{year}.tif", place)
        lines.append(f"{satellite}/{place:06}/H80.tif E120.38 N{30.32 + place / 5000} 94.7")
    (root / "Dense_GPS_ALL.txt").write_text("\r\n".join(lines) + "\r\n\r\n")
    return root


def sues200(root):
    for place in range(7, 13):
        picture(root / f"satellite-view/{place:04}/0.png", place)
        for view, height in enumerate((150, 300)):
            picture(root / f"drone_view_512/{place:04}/{height}/0.jpg", place, view)
    (root / "indexs.yaml").write_text("index : ['0007', '0009', 0010, '0011']")
    return root


def gta_uav(root):
    entries = []
    for place in range(9):
        picture(root / f"satellite/6_0_{place}_13.png", place)
        picture(root / f"drone/images/{place}.png", place, 1)
        own, beside = (f"6_0_{column % 9}_13.png" for column in (place, place + 1))
        is_positive = place != 8
        entries.append(
            {
                "drone_img_name": f"{place}.png",
                "drone_loc_x_y": [172.8 * (place + 0.5) + 30, 172.8 * 13.5 + 40],
                "pair_pos_sate_img_list": [own] * is_positive,
                "pair_pos_sate_weight_list": [0.6] * is_positive,
                "pair_pos_semipos_sate_img_list": [own, beside],
                "pair_pos_semipos_sate_weight_list": [0.6 if is_positive else 0.3, 0.2],
            }
        )
    for name, part in (("train", entries[:5]), ("test", entries[5:])):
        (root / f"cross-area-drone2sate-{name}.json").write_text(json.dumps(part))
    return root
