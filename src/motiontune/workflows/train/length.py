"""How long a run trains, when the user has not fixed that."""

from motiontune.data.clips import Clip
from motiontune.data.split.holdout import FEWEST_TO_JUDGE, Split
from motiontune.training.runs.history import read_history
from motiontune.training.runs.start import RunStart
from motiontune.training.stopping import has_stopped_improving
from motiontune.workflows.train.method import teaching_clips
from motiontune.workflows.train.settings import ResolvedSettings


def measured_length(windows: int, most: int) -> int:
    """The steps for a run that cannot stop by itself: 100 for one window, and 300 for 5 to 20.

    One clip is memorised sooner than five. `recipes/motion/README.md` has the measurement.
    """
    return max(min(50 + 50 * windows, 300), min(15 * windows, most))


def settle_length(
    settings: ResolvedSettings, given_steps: int | None, split: Split[Clip]
) -> tuple[ResolvedSettings, list[str]]:
    """The settings, with a fixed length and a note if the held-out loss cannot be trusted."""
    takes = {clip.take for clip in teaching_clips(settings, split.heldout)}
    if not settings.early_stop or len(takes) >= FEWEST_TO_JUDGE:
        return settings, []
    windows = sum(len(clip.windows) for clip in teaching_clips(settings, split.training))
    steps = given_steps or measured_length(windows, settings.steps)
    note = (
        f"It takes {FEWEST_TO_JUDGE} held-out clips to tell when to stop, so this "
        f"run trains for {steps} steps. To change that, give --steps or --heldout."
    )
    return settings.parse({**dict(settings), "steps": steps, "early_stop": False}), [note]


def last_step(settings: ResolvedSettings, start: RunStart) -> int:
    """The step to train to. A run that has already stopped early goes no further."""
    saved = [line for line in read_history(start.folder) if line["step"] <= start.step]
    has_stopped = settings.early_stop and has_stopped_improving(saved, settings.watched_loss)
    return start.step if has_stopped else settings.steps
