"""An action seen from above, by casting rays: pictures, masks and exact tracks, without GL.

Pixel coordinates are OpenCV's: (x, y), with (0, 0) at the centre of the top left pixel.
"""

from functools import cached_property

import cv2
import mujoco
import numpy as np

from motiontune.geometry import Size
from motiontune.simulator.actions import BLOCK_HEIGHT, Action, roll_out
from motiontune.simulator.appearances import Appearance, object_pattern

SIZE = (64, 64)

_CAMERA_HEIGHT = 200.0
_FLOOR = 0
_SUBPIXELS = np.stack(np.meshgrid(*[np.array([-1, 0, 1]) / 3] * 2), -1).reshape(-1, 2)


def pixel_grid(size: Size, stride: int = 1) -> np.ndarray:
    """`(N, 2)`: the centres of the `stride`-pixel cells of a picture, row by row."""
    rows, columns = (np.arange(side // stride) * stride + (stride - 1) / 2 for side in size)
    return np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2)


class Shot:
    """One action's geometry. Rays are cast once, and serve any number of appearances."""

    def __init__(self, action: Action, size: Size = SIZE) -> None:
        self.action = action
        self.size = size
        self._model, self._positions = roll_out(action)
        self._state = mujoco.MjData(self._model)
        self._names = [self._model.geom(index).name for index in range(self._model.ngeom)]
        self._frames = range(len(self._positions))
        self._focal = (_CAMERA_HEIGHT - BLOCK_HEIGHT) * min(size) / SIZE[0]
        self._centre = (np.array(size[::-1]) - 1) / 2
        self._cameras = np.tile([0, 0, _CAMERA_HEIGHT], (len(self._frames), 1))
        if action.pan is not None:
            self._cameras[:, :2] = np.linspace(-action.pan / 2, action.pan / 2, len(self._frames))
        self._lenses = np.tile(np.eye(2), (len(self._frames), 1, 1))
        if action.camera is not None:
            self._cameras[:, :2] += action.camera.places
            self._lenses = action.camera.lenses

    def render(self, appearance: Appearance) -> np.ndarray:
        """The clip, as uint8 RGB `(T, H, W, 3)`."""
        layers, floor_points = self._layers
        layers = layers.copy()
        layers[..., _FLOOR] *= appearance.floor_pattern(floor_points).reshape(layers.shape[:3])
        paints = [appearance.tint, *map(appearance.paint, self._names[1:])]
        colours = layers.reshape(-1, len(paints)) @ (255 * np.array(paints, np.float32))
        return (colours + 0.5).astype(np.uint8).reshape(*layers.shape[:3], 3)

    def mask(self, name: str = "block") -> np.ndarray:
        """`(T, H, W)`: where "block", "pusher", "ball", "bar" or "floor" is seen."""
        return self._seen == (self._names.index(name) if name in self._names else -1)

    def centres(self, name: str = "block") -> np.ndarray:
        """`(T, 2)`: the pixel over the middle of an object's top, hidden or not."""
        geom = self._names.index(name)
        top = np.array([0, 0, BLOCK_HEIGHT / 2])
        return np.stack([self._project(t, self._pose(t)[0][geom] + top) for t in self._frames])

    def tracks(self, queries: np.ndarray, frame: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Follow the surface points seen at the pixels `queries` `(N, 2)` of one frame.

        Returns their pixels `(T, N, 2)` in every frame, and whether each is visible `(T, N)`:
        inside the picture, and the first thing that its ray meets.
        """
        geoms, local = self._hit(frame, np.asarray(queries, float).reshape(-1, 2))
        pixels, visible = [], []
        for t in self._frames:
            origins, axes = self._pose(t)
            points = origins[geoms] + np.einsum("nij,nj->ni", axes[geoms], local)
            pixels.append(self._project(t, points))
            unhidden = np.linalg.norm(self._cast(t, pixels[-1])[1] - points, axis=-1) < 1e-3
            inside = (np.abs(pixels[-1] - self._centre) <= self._centre + 0.5).all(-1)
            visible.append(unhidden & inside)
        return np.stack(pixels).astype(np.float32), np.stack(visible)

    @cached_property
    def _seen(self) -> np.ndarray:
        """`(T, H, W)`: the geom at each pixel's centre."""
        grid = pixel_grid(self.size)
        return np.stack([self._cast(t, grid)[0].reshape(self.size) for t in self._frames])

    @cached_property
    def _layers(self) -> tuple[np.ndarray, np.ndarray]:
        """How much of each pixel each object covers, times the brightness of its pattern there,
        `(T, H, W, G)`, and the floor position under each pixel, `(T·H, W, 2)`."""
        grid = pixel_grid(self.size)
        layers = np.zeros((len(self._frames), len(grid), len(self._names)), np.float32)
        layers[..., _FLOOR] = 1
        for t in self._frames:
            # The floor is smooth, so only pixels on or beside an object need several rays.
            objects = (self._seen[t] != _FLOOR).astype(np.uint8)
            near = np.flatnonzero(cv2.dilate(objects, np.ones((3, 3), np.uint8)))
            geoms, local = self._hit(t, (grid[near, None] + _SUBPIXELS).reshape(-1, 2))
            for geom, name in enumerate(self._names):
                light = (geoms == geom).astype(np.float32)
                if geom != _FLOOR:
                    x, y, z = self._model.geom_size[geom]
                    on = geoms == geom
                    light[on] = object_pattern(name, local[on] / [x, y or x, z or x])
                layers[t, near, geom] = light.reshape(-1, len(_SUBPIXELS)).mean(1)
        offsets = np.stack([self._behind_lens(t, grid) for t in self._frames])
        floor = self._cameras[:, None, :2] + offsets * _CAMERA_HEIGHT / self._focal
        return (
            layers.reshape(len(self._frames), *self.size, -1),
            floor.reshape(-1, self.size[1], 2).astype(np.float32),
        )

    def _pose(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """Put the scene at a frame. Returns each geom's origin `(G, 3)` and axes `(G, 3, 3)`."""
        self._state.qpos[:] = self._positions[frame]
        mujoco.mj_kinematics(self._model, self._state)
        return self._state.geom_xpos.copy(), self._state.geom_xmat.reshape(-1, 3, 3).copy()

    def _project(self, frame: int, points: np.ndarray) -> np.ndarray:
        relative = points - self._cameras[frame]
        offsets = self._focal * relative[..., :2] / relative[..., 2:]
        return self._centre - offsets @ self._lenses[frame].T

    def _behind_lens(self, frame: int, pixels: np.ndarray) -> np.ndarray:
        """Where pixels would lie, from the picture's centre, with no zoom and no roll."""
        return (pixels - self._centre) @ np.linalg.inv(self._lenses[frame]).T

    def _cast(self, frame: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The geom `(N,)` and the point `(N, 3)` that each pixel's ray meets first."""
        self._pose(frame)
        rays = np.full((len(pixels), 3), -1.0)
        rays[:, :2] = self._behind_lens(frame, pixels) / self._focal
        geoms, distances = np.empty(len(rays), np.int32), np.empty(len(rays))
        mujoco.mj_multiRay(
            self._model,
            self._state,
            pnt=self._cameras[frame],
            vec=rays.ravel(),
            geomgroup=None,
            flg_static=True,
            bodyexclude=-1,
            geomid=geoms,
            dist=distances,
            normal=None,
            nray=len(rays),
            cutoff=mujoco.mjMAXVAL,
        )
        return geoms, self._cameras[frame] + distances[:, None] * rays

    def _hit(self, frame: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `_cast`, with each point in its geom's own frame."""
        geoms, points = self._cast(frame, pixels)
        for geom, (origin, axes) in enumerate(zip(*self._pose(frame), strict=True)):
            on = geoms == geom
            points[on] = (points[on] - origin) @ axes
        return geoms, points
