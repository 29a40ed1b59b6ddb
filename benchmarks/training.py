"""A training step of each paper's model, with random weights, on this machine's CPU and GPU.

python benchmarks/training.py
"""

import time
from itertools import product

import numpy as np
import torch

from crossview_loc.training.recipe import make_recipe
from crossview_loc.training.trainer import Learner


def step_ms(method, device, is_mixed):
    recipe = make_recipe(method, "paper", {"mixed_precision": is_mixed})
    learner, pairs = Learner(recipe, 701, pretrained=False).to(device).train(), recipe.batch
    images = torch.randint(255, (pairs, 2, recipe.size_px, recipe.size_px, 3 + recipe.depth))
    batch = images.byte(), torch.ones(pairs).bool(), torch.arange(pairs), torch.full([pairs], 0.5)
    times_s = []
    for _ in range(4 if device == "cpu" else 20):
        started_s = time.perf_counter()
        learner.zero_grad()
        learner(*(part.to(device) for part in batch)).backward()
        torch.cuda.synchronize()
        times_s.append(time.perf_counter() - started_s)
    return 1e3 * np.median(times_s[1:])


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "and", torch.get_num_threads(), "CPU threads")
    ways = ("cpu", False), ("cuda", False), ("cuda", True)
    for method, (device, is_mixed) in product(("atrpf", "rgbd_ema"), ways):
        precision = "mixed" if is_mixed else "float32"
        print(f"{method} {device} {precision}: {step_ms(method, device, is_mixed):.0f} ms")
