"""The page of a trained editor, with a few edits and what the gates find in them."""

from collections.abc import Sequence
from pathlib import Path

from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.data.pairs import EditPair
from motiontune.editing.editor import Editor
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.transfer import transfer
from motiontune.evaluation.gates.choice import in_world
from motiontune.evaluation.gates.footage import footage_gates
from motiontune.evaluation.gates.verdict import Gates
from motiontune.evaluation.gates.world import world_gates
from motiontune.pages.run import RunPage, VideoRow, write_run_page
from motiontune.training.runs.folder import PAGE
from motiontune.training.runs.history import LogLine
from motiontune.video import Video
from motiontune.workflows.train_editor.settings import ResolvedEditorSettings

_RISING = "Behaviour supervision does not train the flow loss, so the held-out loss may rise."


def write_editor_page(
    folder: Path,
    settings: ResolvedEditorSettings,
    editor: Editor,
    sampling: SamplingDefaults,
    pair_cache: PairCache,
    pairs: Sequence[EditPair],
    records: Sequence[LogLine],
) -> tuple[Gates, ...]:
    """With an edit of each of `pairs` beside its target. Returns the gates of those edits."""
    rows, judged = zip(*(_edit(editor, sampling, pair_cache, pair) for pair in pairs), strict=True)
    flow_steps, behaviour_steps = settings.phases
    page = RunPage(
        title=folder.resolve().name,
        headline="An editor that takes its action from a demonstration",
        detail="Each edit should show the source's subjects doing what the demonstration does.",
        step=flow_steps + behaviour_steps,
        steps=flow_steps + behaviour_steps,
        facts={
            "Model": Path(settings.model).name.partition("@")[0],
            "Preset": settings.preset,
            "Steps": f"{flow_steps} of flow matching, {behaviour_steps} of behaviour supervision",
            "Adapters": f"rank {settings.rank}, down to σ = {editor.config.gate:g}",
            "Reader": settings.reader,
        },
        notes=[_RISING] if behaviour_steps else [],
        metrics=records,
        rows=rows,
    )
    write_run_page(folder / PAGE, page)
    return judged


def _edit(
    editor: Editor, sampling: SamplingDefaults, pair_cache: PairCache, pair: EditPair
) -> tuple[VideoRow, Gates]:
    shown = pair_cache.stack([pair_cache.demonstration(pair)], "features")[:, 0]
    conditions = editor.steer(pair_cache.conditions([pair]), pair_cache.contexts([pair]), shown)
    [edited] = transfer(pair_cache.pipeline, conditions, [0], sampling)
    source, target, reader = pair.source.read(), pair.target.read(), pair_cache.reader
    if in_world(pair_cache.pipeline.pretrained.name, source):
        gates = world_gates(edited, source, reference=target)
    else:
        gates = footage_gates(
            edited,
            source,
            target,
            pair.instruction,
            reader=reader,
            judge=None,
            device=str(reader.device),
        )
    clips = {"source": source, "demonstration": target, "edit": edited}
    if pair.demo:
        clips |= {"demonstration": pair.demo.read(), "target": target}
    videos = {role: Video(frames, pair.source.fps) for role, frames in clips.items()}
    note = f"Failed: {', '.join(gates.failed)}." if gates.failed else gates.summary
    return VideoRow(pair.instruction, videos, note), gates
