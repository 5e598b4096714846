"""What happens in a clip, apart from how it looks, and its rollout in MuJoCo.

The unit of length is one pixel of a 64-pixel view, at the height of the block's top.
"""

from collections.abc import Collection
from dataclasses import dataclass

import mujoco
import numpy as np

from motiontune.simulator.cameras import CameraPath
from motiontune.simulator.motions import FPS, STRAIGHT, draw_path

BLOCK_HALF_WIDTH = 8.0
BLOCK_HEIGHT = 8.0
EXTRAS = {
    "bar": " under a bar",
    "ball": " into a ball",
    "pusher": ", pushed by a puck",
    "pan": " as the camera pans",
}
"""What a scene may hold beside the block, and the words that each adds to a caption."""

_CHANCES = {"bar": 0.15, "ball": 0.15, "pusher": 0.5, "pan": 0.08}
_RADIUS = 5.0
_SUBSTEPS = 25


@dataclass(frozen=True, eq=False)
class Action:
    motion: str
    path: np.ndarray
    """`(T, 2)`: where the block is steered. With a pusher, contact decides where it goes."""
    pusher: bool = False
    ball: np.ndarray | None = None
    """`(2,)`: where a loose ball starts."""
    bar: np.ndarray | None = None
    """`(2,)`: a point under a bar that spans the block's way."""
    pan: np.ndarray | None = None
    """`(2,)`: how far the camera travels over the clip."""
    camera: CameraPath | None = None
    """Any other move of the camera."""

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(name for name in EXTRAS if np.any(getattr(self, name)))


def draw_action(
    motion: str, random: np.random.Generator, extras: Collection[str] | None = None
) -> Action:
    """One performance of `motion`, with the named `extras`, or else with some drawn at random.

    Only a straight motion can have a pusher, a ball or a bar.
    """
    path = draw_path(motion, random)
    if extras is None:
        extras = [name for name, chance in _CHANCES.items() if random.random() < chance]
    angle = random.uniform(0, 2 * np.pi)
    pan = 7 * np.array([np.cos(angle), np.sin(angle)]) if "pan" in extras else None
    if motion not in STRAIGHT:
        return Action(motion, path, pan=pan)
    travel = path[-1] - path[0]
    ahead = travel / np.linalg.norm(travel)
    aside = np.array([-ahead[1], ahead[0]])
    ball = path[0] + ahead * random.uniform(19, 23) + aside * random.uniform(-3, 3)
    bar = path[0] + travel * random.uniform(0.45, 0.55)
    return Action(
        motion,
        path,
        pusher="pusher" in extras,
        ball=ball if "ball" in extras else None,
        bar=bar if "bar" in extras else None,
        pan=pan,
    )


def roll_out(action: Action) -> tuple[mujoco.MjModel, np.ndarray]:
    """The scene, and its joint positions `(T, nq)` at each frame.

    The first body is driven along the path. The others move only when they are touched.
    """
    model = mujoco.MjModel.from_xml_string(_scene(action))
    state = mujoco.MjData(model)
    positions = [state.qpos.copy()]
    for goal in action.path[1:] - action.path[0]:
        state.qvel[:2] = (goal - state.qpos[:2]) * FPS
        mujoco.mj_step(model, state, nstep=_SUBSTEPS)
        positions.append(state.qpos.copy())
    return model, np.stack(positions)


def _scene(action: Action) -> str:
    start, travel = action.path[0], action.path[-1] - action.path[0]
    heading = np.arctan2(travel[1], travel[0])
    sphere = f'type="sphere" size="{_RADIUS}"'
    box = f'type="box" size="{BLOCK_HALF_WIDTH} {BLOCK_HALF_WIDTH} {BLOCK_HEIGHT / 2}"'
    if action.pusher:
        behind = start - travel / np.linalg.norm(travel) * (BLOCK_HALF_WIDTH + _RADIUS)
        bodies = _body("pusher", behind, sphere, driven=True)
        bodies += _body("block", start, f'{box} euler="0 0 {heading}"')
    else:
        bodies = _body("block", start, box, driven=True)
    if action.ball is not None:
        bodies += _body("ball", action.ball, sphere)
    if action.bar is not None:
        bodies += f"""<geom name="bar" type="box" size="3 90 1" euler="0 0 {heading}"
            pos="{action.bar[0]} {action.bar[1]} 14" contype="0" conaffinity="0"/>"""
    return f"""<mujoco>
        <compiler angle="radian"/> <size memory="256K"/>
        <option gravity="0 0 0" timestep="{1 / FPS / _SUBSTEPS}"/>
        <default><geom condim="1"/></default>
        <worldbody>
            <geom name="floor" type="plane" size="0 0 1" contype="0" conaffinity="0"/>
            {bodies}
        </worldbody>
    </mujoco>"""


def _body(name: str, place: np.ndarray, shape: str, driven: bool = False) -> str:
    """A body that glides over the floor. Damping stands for the floor's friction."""
    mass, damping = (1e6, 0) if driven else (1, 30)
    return f"""<body pos="{place[0]} {place[1]} {BLOCK_HEIGHT / 2}">
        <joint type="slide" axis="1 0 0" damping="{damping}"/>
        <joint type="slide" axis="0 1 0" damping="{damping}"/>
        <joint type="hinge" axis="0 0 1" damping="{damping * 2000}"/>
        <geom name="{name}" {shape} mass="{mass}"/>
    </body>"""
