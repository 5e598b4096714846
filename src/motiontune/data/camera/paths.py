"""The camera's path as a window carries it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, TypeAlias

import numpy as np

from motiontune.data.camera.warping import STEADYING_VERSION
from motiontune.perception.camera.poses import Poses

CameraMode: TypeAlias = Literal["auto", "steady", "keep"]


@dataclass(frozen=True)
class MovingCamera:
    """It knows its own frames, so it also serves a window that plays them in another order."""

    indices: tuple[int, ...]
    """The numbers of its frames in the file."""
    packed_poses: bytes = field(repr=False)
    """`poses`, in a form that can be compared and hashed."""
    steadied: bool
    """Whether the move is taken out of the pixels. Otherwise it is part of the motion."""

    @property
    def poses(self) -> Poses:
        return np.frombuffer(self.packed_poses).reshape(-1, 3, 3)

    @property
    def key(self) -> dict[str, object]:
        """What steadied pixels depend on, besides the window."""
        poses = sha256(self.packed_poses).hexdigest()
        return {"version": STEADYING_VERSION, "indices": list(self.indices), "poses": poses}

    def places(self, indices: Sequence[int]) -> list[int]:
        """Where those frames of the file are among its own."""
        return [self.indices.index(index) for index in indices]
