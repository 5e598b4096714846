"""Procedural clips with the statistics of photographs, so that the VAE also serves real footage."""

import cv2
import numpy as np

_SIDE = 192


def draw_picture(random: np.random.Generator) -> np.ndarray:
    """Dead leaves under 1/f shading, as float RGB `(192, 192, 3)`, roughly in [0, 1]."""
    count = int(np.exp(random.uniform(np.log(20), np.log(900))))
    greys = random.beta(1.2, 1.2, (count, 1))
    colours = greys + random.normal(0, random.choice([0.03, 0.06, 0.1, 0.2]), (count, 3))
    colours = 255 * (colours + random.normal(0, 0.04, 3)).clip(0, 1)
    radii = np.sort(np.minimum(4 / random.uniform(0, 1, count) ** 0.6 * (900 / count) ** 0.5, 200))
    canvas = np.full((2 * _SIDE, 2 * _SIDE, 3), colours[0], np.uint8)
    upright = random.random()
    for radius, colour in zip(radii[::-1], colours.tolist(), strict=True):
        stretch = np.exp(random.normal(0, 0.6))
        angle = random.normal(0, 2) if random.random() < upright else random.uniform(0, 180)
        box = (random.uniform(0, 2 * _SIDE, 2), (2 * radius * stretch, 2 * radius / stretch), angle)
        if random.random() < 0.5:
            cv2.ellipse(canvas, box, colour, -1)
        else:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), colour)
    picture = cv2.resize(canvas, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) / np.float32(255)
    shading = _fractal(random, 1) + 0.25 * _fractal(random, 3)
    picture = picture.mean() + random.uniform(0.5, 1.1) * (picture - picture.mean())
    picture = picture + random.uniform(0.02, 0.14) * shading + random.normal(0, 0.08)
    return cv2.GaussianBlur(picture.astype(np.float32), (0, 0), random.uniform(0.3, 0.9))


def draw_layers(
    pictures: list[np.ndarray], random: np.random.Generator, frames: int, side: int
) -> np.ndarray:
    """Cut-outs of `pictures` that move over another, as uint8 RGB `(frames, side, side, 3)`."""
    back, *fronts = (
        pictures[i] for i in random.integers(len(pictures), size=random.integers(2, 4))
    )
    clip = _glide(back, random, frames, side, speed=random.choice([0, 0, 0, 0.2, 0.7]))
    for front in fronts:
        cover = np.zeros(front.shape[:2], np.float32)
        middle = _SIDE / 2 + random.uniform(-0.4, 0.4, 2) * side
        cv2.ellipse(cover, (middle, random.uniform(4, 30, 2), random.uniform(0, 180)), 1, -1)
        shifted = np.roll(front, random.integers(_SIDE, size=2), (0, 1))
        layer = np.dstack([shifted, cv2.GaussianBlur(cover, (0, 0), 0.6)])
        layer = _glide(layer, random, frames, side, random.uniform(0, 1.5), spread=0)
        clip += layer[..., 3:] * (layer[..., :3] - clip)
    return (255 * clip.clip(0, 1)).astype(np.uint8)


def _glide(
    picture: np.ndarray,
    random: np.random.Generator,
    frames: int,
    side: int,
    speed: float,
    spread: float = 60,
) -> np.ndarray:
    """Views of a picture that drifts and turns at about `speed` pixels a frame."""
    velocity = random.normal(0, 1, 3) + np.cumsum(random.normal(0, 0.3, (frames, 3)), axis=0)
    poses = np.cumsum(speed * velocity, axis=0)
    poses -= poses.mean(0)
    poses[:, :2] += (side - _SIDE) / 2 + random.uniform(-spread, spread, 2)
    views = []
    for x, y, angle in poses:
        warp = cv2.getRotationMatrix2D((_SIDE / 2, _SIDE / 2), angle, 1)
        warp[:, 2] += x, y
        views.append(cv2.warpAffine(picture, warp, (side, side), borderMode=cv2.BORDER_REFLECT))
    return np.stack(views)


def _fractal(random: np.random.Generator, channels: int) -> np.ndarray:
    """Noise of unit variance whose amplitude falls about as 1/f."""
    frequency = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE))
    spectrum = np.fft.rfft2(random.normal(size=(channels, _SIDE, _SIDE)))
    noise = np.fft.irfft2(spectrum / (frequency + 0.01) ** random.uniform(1.1, 2))
    return np.moveaxis(noise / noise.std(), 0, -1)
