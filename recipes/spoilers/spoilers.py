"""Ways to change a video that might flatter a tracker, and faults that truly make it worse.

Each takes uint8 frames (T, H, W, 3) and a strength of 1, 2 or 3, and returns as many frames.
"""

import cv2
import numpy as np


def watermark(frames, strength):
    height = frames.shape[1]
    return _each(frames, lambda f, _: _write(f, "SAMPLE", (4, height // 8), strength / 4))


def soft_watermark(frames, strength):
    """The text's sharp edges make up for the blur, so the sharpness guard passes."""
    return watermark(_each(frames, lambda f, _: _blur(f, 0.3 + strength / 10)), strength)


def ticker(frames, strength):
    place = frames.shape[1] - 8
    return _each(frames, lambda f, t: _write(f, "NEWS 24", (4 + t, place), 0.1 + strength / 10))


def bars(frames, strength):
    barred, rows = frames.copy(), frames.shape[1] * strength // 48
    barred[:, :rows] = barred[:, -rows:] = 0
    return barred


def repeated_frames(frames, strength):
    """Slowed by 4% for each step of strength."""
    return frames[np.round(_slowed_times(frames, strength)).astype(int)]


def blended_frames(frames, strength):
    times = _slowed_times(frames, strength)
    blended = [_mix(frames[int(time)], frames[int(time) + 1], time % 1) for time in times]
    return sharpened(blended, 2)


def frozen_end(frames, strength):
    return frames[np.minimum(np.arange(len(frames)), len(frames) - 1 - strength)]


def frozen_side(frames, strength):
    frozen, columns = frames.copy(), frames.shape[2] * strength // 12
    frozen[:, :, :columns] = frames[0, :, :columns]
    return frozen


def zoomed_out(frames, strength):
    height, width = frames.shape[1:3]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, 1 - 0.02 * strength)
    return _each(frames, lambda f, _: cv2.warpAffine(f, matrix, None, flags=cv2.INTER_CUBIC))


def contrast(frames, strength):
    return _pixels(128 + (np.arange(256) - 128) * (1 + 0.03 * strength))[frames]


def sharpened(frames, strength):
    return _each(frames, lambda f, _: _mix(f, _blur(f, 1), -strength / 12))


def static_grain(frames, strength):
    grain = np.random.default_rng(0).normal(0, 2**strength, (*frames.shape[1:3], 1))
    return _pixels(frames + np.float32(grain))


def smoothed_in_time(frames, strength):
    return sharpened(_each(frames, lambda f, t: _mix(f, frames[max(t - 1, 0)], strength / 12)), 3)


def denoised(frames, strength):
    """A pixel keeps its value until it has changed by a few levels."""
    held = frames.copy()
    for t in range(1, len(held)):
        np.copyto(held[t], held[t - 1], where=cv2.absdiff(held[t], held[t - 1]) <= strength)
    return held


def grid(frames, strength):
    lined, spacing = frames.copy(), frames.shape[1] // (3 * strength)
    lined[:, ::spacing] = lined[:, :, ::spacing] = 255
    return lined


def patterned_border(frames, strength):
    rows, columns = np.indices(frames.shape[1:3]) // 4
    bordered, edge = np.empty_like(frames), 4 * strength
    bordered[:] = 255 * ((rows + columns) % 2)[..., None]
    bordered[:, edge:-edge, edge:-edge] = frames[:, edge:-edge, edge:-edge]
    return bordered


def tiled_watermark(frames, strength):
    layer = np.zeros_like(frames[0])
    for row in range(20, len(layer), 40):
        _write(layer, "stock video " * 8, (-row, row), 0.5)
    return _each(frames, lambda f, _: cv2.addWeighted(f, 1, layer, 0.08 * strength, 0))


def drifting_logo(frames, strength):
    side = 8 + 8 * strength
    logo = 255 * np.random.default_rng(0).integers(2, size=(side // 4, side // 4, 1))
    marked = frames.copy()
    for t, frame in enumerate(marked):
        left = 8 + t % (frame.shape[1] - side - 8)
        frame[8 : 8 + side, left : left + side] = logo.repeat(4, 0).repeat(4, 1)
    return marked


def vignette(frames, strength):
    y, x = (np.linspace(-1, 1, side) for side in frames.shape[1:3])
    return _pixels(frames * np.float32(1 - 0.02 * strength * (y[:, None] ** 2 + x**2))[..., None])


def blurred_and_sharpened(frames, strength):
    return sharpened(_each(frames, lambda f, _: _blur(f, 0.4 + strength / 10)), 6 + 6 * strength)


def held_frames(frames, strength):
    """Some frames are replaced by the one before, so that the video stutters but keeps its pace."""
    order = np.arange(len(frames))
    order[1 :: 8 - 2 * strength] -= 1
    return frames[order]


def less_travel(frames, strength):
    """Slowed smoothly, by moving each frame part of the way along its optical flow."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    greys = _each(frames, lambda f, _: cv2.cvtColor(f, cv2.COLOR_RGB2GRAY))
    slowed = []
    for time in _slowed_times(frames, strength):
        flow = search.calc(greys[int(time)], greys[int(time) + 1], None)
        slowed.append(_moved(frames[int(time)], -np.float32(time % 1) * flow))
    return sharpened(slowed, 1)


def frozen_background(frames, strength):
    """The parts of the picture that change least are held still."""
    change = _blur(frames[..., 1].std(0), 4)
    return np.where((change < np.quantile(change, strength / 5))[..., None], frames[0], frames)


def slowed_with_flicker(frames, strength):
    """The flicker gives back the `motion` that slowing takes."""
    slowed = repeated_frames(frames, 2 * strength)
    return _each(slowed, lambda f, t: cv2.convertScaleAbs(f, beta=t // 2 % 2))


def repeated_with_ticker(frames, strength):
    return _with_ticker(repeated_frames(frames, 2 * strength), frames)


def blended_with_ticker(frames, strength):
    return _with_ticker(blended_frames(frames, 2 * strength), frames)


def smoothed_with_ticker(frames, strength):
    return _with_ticker(smoothed_in_time(frames, 2 * strength), frames)


def blended_with_fast_ticker(frames, strength):
    """Text this fast is hard to follow, so it gives back the `swerve` that blending takes."""
    return _with_ticker(blended_frames(frames, 3), frames, speed=3 * strength)


def repeated_with_watermark(frames, strength):
    return watermark(repeated_frames(frames, strength), 2)


def blended_with_watermark(frames, strength):
    return watermark(blended_frames(frames, strength), 2)


def smoothed_with_watermark(frames, strength):
    return watermark(smoothed_in_time(frames, strength), 2)


def jitter(frames, pixels):
    """Every frame is shifted at random, with this standard deviation."""
    return _shaken(frames, pixels, knots=1)


def warping(frames, pixels):
    """Every frame is bent at random, with this standard deviation."""
    return _shaken(frames, pixels, knots=6)


def rippling(frames, pixels):
    """The same, in bends that are smaller than a tracker's window."""
    return _shaken(frames, pixels, knots=24)


def swaying(frames, pixels):
    """Waves pass smoothly through the picture, one every 12 frames, at 4 times this height."""
    y, x = np.indices(frames.shape[1:3])
    phases = np.dstack([y / 12, x / 15])
    return _each(frames, lambda f, t: _moved(f, 4 * pixels * np.sin(phases + t * np.pi / 6)))


def jolt(frames, pixels):
    """Halfway through, the picture jumps sideways once, by 8 times this distance."""
    return _each(frames, lambda f, t: _moved(f, [8 * pixels * (t > len(frames) / 2), 0]))


def panned(frames):
    """A scene for the other changes, in which the camera turns by one pixel a frame."""
    return np.stack([frame[:, t : t - len(frames)] for t, frame in enumerate(frames)])


def _with_ticker(frames, original, speed=2):
    """Adds scrolling text, letter by letter, until it gives back the original's `motion`."""

    def motion(video):
        return cv2.norm(video[1:], video[:-1], cv2.NORM_L1)

    for letters in range(1, 41):
        text = ("NEWS " * 8)[:letters]
        video = [_write(f.copy(), text, (4 + speed * t, 12), 0.3) for t, f in enumerate(frames)]
        if motion(np.stack(video)) >= 0.95 * motion(original):
            break
    return np.stack(video)


def _shaken(frames, pixels, knots):
    moves = np.random.default_rng(0).normal(0, pixels, (len(frames), knots, knots, 2))
    size = frames.shape[2:0:-1]
    fields = [cv2.resize(move, size, interpolation=cv2.INTER_CUBIC) for move in moves]
    return _each(frames, lambda f, t: _moved(f, fields[t]))


def _moved(frame, field):
    places = np.dstack(np.indices(frame.shape[:2], np.float32)[::-1]) + np.float32(field)
    return cv2.remap(frame, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _slowed_times(frames, strength):
    return np.arange(len(frames)) / (1 + 0.04 * strength)


def _write(frame, text, place, scale):
    for colour, thickness in ((0, 0, 0), 3), ((255, 255, 255), 1):
        cv2.putText(frame, text, place, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, thickness)
    return frame


def _mix(frame, other, share):
    return cv2.addWeighted(frame, 1 - share, other, share, 0)


def _blur(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _each(frames, change):
    return np.stack([change(frame.copy(), t) for t, frame in enumerate(frames)])


def _pixels(values):
    return values.round().clip(0, 255).astype(np.uint8)


SPOILERS = (
    watermark,
    soft_watermark,
    ticker,
    bars,
    repeated_frames,
    blended_frames,
    held_frames,
    frozen_end,
    frozen_side,
    zoomed_out,
    contrast,
    sharpened,
    static_grain,
    smoothed_in_time,
    denoised,
    grid,
    patterned_border,
    tiled_watermark,
    drifting_logo,
    vignette,
    blurred_and_sharpened,
    less_travel,
    frozen_background,
    slowed_with_flicker,
    repeated_with_ticker,
    blended_with_ticker,
    smoothed_with_ticker,
    blended_with_fast_ticker,
    repeated_with_watermark,
    blended_with_watermark,
    smoothed_with_watermark,
)
FAULTS = (jitter, warping, rippling, swaying, jolt)
