"""From pairs, settings and config files to an editor's plan. No model weights are read."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import torch

from motiontune.backbone.pipeline import clips_per_pass, count_parameters
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.pairs import EditPair
from motiontune.data.split.holdout import hold_out
from motiontune.editing.editor import Editor, EditorConfig
from motiontune.editing.memory import fills_a_device, with_decoder_and_reader
from motiontune.perception.readers import BehaviourReader, open_reader
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.planner import MemoryPlanner
from motiontune.training.runs.plan import RunData, RunPlan
from motiontune.training.runs.record import ClipRecord, restored_split
from motiontune.training.runs.resumed_clips import listing_hash, resume_clips
from motiontune.training.runs.start import RunStart
from motiontune.workflows.train_editor.settings import PRESETS, ResolvedEditorSettings

EditorPlan: TypeAlias = RunPlan[ResolvedEditorSettings, EditPair]

COMPRESSED_CHANNELS = 32
"""The most channels of the reader's features that an editor keeps."""


def plan_editor(
    source: Path,
    pairs: Sequence[EditPair],
    start: RunStart,
    settings: ResolvedEditorSettings,
    pretrained: Pretrained,
    dry_run: bool,
) -> tuple[EditorPlan, BehaviourReader]:
    planner = MemoryPlanner.find(settings, resuming=start.step > 0, dry_run=dry_run)
    largest = max(
        (pair.source for pair in pairs), key=lambda w: pretrained.geometry.tokens(w.frames, w.size)
    )
    tokens = 2 * pretrained.geometry.tokens(largest.frames, largest.size)
    device, first = planner.device if planner.is_here else torch.device("cpu"), pairs[0].source
    reader = open_reader(settings.reader, first.frames, first.size, device)
    with torch.device("meta"):
        axes = torch.empty(reader.channels, min(reader.channels, COMPRESSED_CHANNELS))
        editor = Editor(editor_config(settings, reader, gate=0, fingerprint=""), axes, pretrained)
    cost = StepCost(
        pretrained.dimensions,
        planner.device,
        frozen=count_parameters(pretrained),
        trainable=sum(parameter.numel() for parameter in editor.parameters()),
        tokens=tokens,
        # Not divided among the workers, so that their number does not change the result.
        clips=min(clips_per_pass(tokens), settings.batch_size),
        streams=2,
    )
    if settings.phases[1]:
        cost = with_decoder_and_reader(cost, pretrained, largest, reader)
    memory = planner.plan_step(cost, settings.batch_size, settings.micro_batch_size)
    settled = {"micro_batch_size": memory.cost.clips, "fp8": memory.cost.fp8}
    data = _split_pairs(source, pairs, start, most_heldout=pairs_to_check(tokens))
    settings = settings.model_copy(update=settled)
    return RunPlan(start, settings, pretrained, data, planner, memory, sum(settings.phases)), reader


def pairs_to_check(tokens: int) -> int:
    """How many pairs of this many tokens a check or an evaluation can afford."""
    return 4 if fills_a_device(tokens) else 16


def editor_config(
    settings: ResolvedEditorSettings, reader: BehaviourReader, gate: float, fingerprint: str
) -> EditorConfig:
    return EditorConfig(
        reader=reader.name,
        reader_frames=reader.frames,
        reader_side=reader.side,
        reader_weights=fingerprint,
        gate=gate,
        rank=settings.rank,
        centred=reader.sees_appearance,
        anchored=PRESETS[settings.preset].anchor,
    )


def _split_pairs(
    source: Path, pairs: Sequence[EditPair], start: RunStart, most_heldout: int
) -> RunData[EditPair]:
    """As a resumed run recorded them, unless the user has changed them."""
    found = [ClipRecord.of(pair, source) for pair in pairs]
    resumed = resume_clips(start.resumed, found, source) if start.resumed else None
    if resumed and not resumed.changes:
        split = restored_split(resumed.clips, lambda pair: pair.as_pair(source))
    else:
        split = hold_out(pairs, most=min(len(pairs) // 10, most_heldout))
    return RunData(source, split, pairs[0].source.fps, listing_hash(found), resumed)
