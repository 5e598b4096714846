"""`motiontune check`: what training would do with each clip, before any weights are loaded."""

from pathlib import Path

from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.data.dataset import plan_dataset
from motiontune.data.report import Checked, CheckedClip, DomainTotal
from motiontune.data.split.holdout import hold_out
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.outputs import claim_folder
from motiontune.perception.trackers import TRACKERS
from motiontune.progress import say
from motiontune.settings import choose
from motiontune.training.runs.base_model import default_max_size, name_long_captions, window_request


def check(
    clips: str | Path,
    *,
    model: str | Path | None = None,
    frames: int | None = None,
    max_frames: int | None = None,
    size: str | None = None,
    max_size: str | None = None,
    buckets: bool = True,
    tracker: str = "klt",
    out: str | Path | None = None,
) -> Checked:
    """Say what training would do with each clip, and draw its tracks.

    Args:
        clips: A folder of videos with same-named .txt captions, or a manifest.
        model: A Hugging Face name, a folder in diffusers' format, or builtin. Only its config files
            are read.
        frames: The frames in each training window, 4n+1. By default, as many as the clip and
            --max-frames allow.
        max_frames: The most frames in a training window. By default the model's own length.
        size: HEIGHTxWIDTH. Clips of another shape get about this area, and smaller ones are
            enlarged. By default max-size decides.
        max_size: Like size, but smaller clips keep their own. By default 480x832, or the model's
            own size if that is no larger.
        buckets: Keep each clip's aspect ratio. Otherwise crop all to the size.
        tracker: The point tracker that makes the track labels.
        out: The folder for report.html. By default the page goes into the cache.
    """
    from motiontune.pages.page import write_page
    from motiontune.pages.videos import VideoRow
    from motiontune.tracks.survey import survey_tracks

    choose("tracker", tracker, TRACKERS)
    if max_frames is not None and max_frames < 1:
        raise InputError(f"max_frames cannot be {max_frames}: use 1 or more.")
    pretrained = open_pretrained(model)
    max_size = max_size or default_max_size(pretrained)
    request = window_request(
        pretrained, frames, size, max_frames=max_frames, max_size=max_size, buckets=buckets
    )
    source, cache = Path(clips).expanduser(), Cache()
    dataset = plan_dataset(source, request, cache)
    if not dataset.clips:
        say(dataset.why_empty())
    elif notes := [*dataset.notes(), *([dataset.passed_over()] if dataset.others else [])]:
        say("\n".join(notes))

    name_long_captions(pretrained, dataset.usable)
    claim = (
        cache.page_folder(source) if out is None else claim_folder(Path(out).expanduser(), "check")
    )
    with claim as folder:
        faults, previews = survey_tracks(dataset.clips, pretrained.geometry, tracker, cache)
        heldout = set(hold_out(dataset.usable).heldout)
        reports = [
            CheckedClip.of(clip, clip in heldout, [faults[window] for window in clip.windows])
            for clip in dataset.clips
        ]
        page = str(folder / "report.html")
        checked = Checked(
            reports, DomainTotal.by_domain(reports), dataset.fps, pretrained.name, page
        )
        shown = ((reports[position], video) for position, video in sorted(previews.items()))
        rows = [VideoRow(c.caption, {c.name: video}, " ".join(c.notes)) for c, video in shown]
        write_page(Path(page), "check", checked=checked, rows=rows)
    return checked
