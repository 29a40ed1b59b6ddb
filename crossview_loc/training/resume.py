"""Everything that a killed run needs to go on."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from crossview_loc.errors import CrossviewError
from crossview_loc.training import checkpoint

RESUME = "resume.safetensors"


@dataclass(frozen=True, slots=True)
class RunState:
    """`unreadable` marks each view, then each tile."""

    header: checkpoint.Header
    learner: nn.Module
    optimizer: torch.optim.Optimizer
    unreadable: Tensor

    def save(self, folder: Path, next_step: int) -> None:
        moments = {
            f"optimizer.{number}.{name}": value
            for number, state in self.optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }
        tensors = {**self.learner.state_dict(), **moments, "unreadable": self.unreadable}
        checkpoint.write(folder / RESUME, tensors, self.header.at(next_step))

    def restore(self, folder: Path) -> int:
        """The step to go on from."""
        tensors, saved = checkpoint.read(folder / RESUME)
        if saved != self.header.at(saved.step):
            raise CrossviewError(
                f"{folder} holds an unfinished run with other data or settings: repeat its command "
                "to finish it, or choose another folder"
            )
        self.unreadable.copy_(tensors.pop("unreadable"))
        state = self.optimizer.state_dict()
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            _, number, name = key.split(".")
            state["state"].setdefault(int(number), {})[name] = tensors.pop(key)
        self.optimizer.load_state_dict(state)
        self.learner.load_state_dict(tensors)
        return saved.step
