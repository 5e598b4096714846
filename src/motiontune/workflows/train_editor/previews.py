"""An edit of one pair for the page of a trained editor, and what the gates find in it."""

from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.data.pairs import EditPair
from motiontune.editing.editor import Editor
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.transfer import transfer
from motiontune.evaluation.gates.footage import footage_gates
from motiontune.evaluation.gates.verdict import Gates
from motiontune.evaluation.gates.world import in_world, world_gates
from motiontune.pages.videos import VideoRow
from motiontune.video import Video


def judged_edit(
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
