"""From pairs, settings and config files to an editor's plan. No model weights are read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import torch

from motiontune.backbone.pipeline import clips_per_pass, count_parameters
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.pairs import EditPair
from motiontune.data.split.holdout import hold_out
from motiontune.data.windows import Window
from motiontune.devices import working_dtype
from motiontune.editing.editor import Editor, EditorConfig
from motiontune.files.storage import read_json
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
_DECODER_VALUES = {True: (345, 9), False: (0, 228)}
"""What a gradient through the VAE's decoder holds, with and without gradient checkpointing.

It is a fixed number of values, and a number for each latent frame, per pixel of a frame and per
channel of the decoder's last layer. `recipes/editing/decoder_memory.py` counts them.
"""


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
        cost = _with_decoder_and_reader(cost, pretrained, largest, reader)
    memory = planner.plan_step(cost, settings.batch_size, settings.micro_batch_size)
    settled = {"micro_batch_size": memory.cost.clips, "fp8": memory.cost.fp8}
    data = _split_pairs(source, pairs, start, most_heldout=pairs_to_check(tokens))
    settings = settings.model_copy(update=settled)
    return RunPlan(start, settings, pretrained, data, planner, memory, sum(settings.phases)), reader


def fills_a_device(tokens: int) -> bool:
    """Whether a pair of this many tokens is too large to batch."""
    return clips_per_pass(tokens) < 2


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


def _with_decoder_and_reader(
    cost: StepCost, pretrained: Pretrained, largest: Window, reader: BehaviourReader
) -> StepCost:
    """Behaviour supervision takes its gradient through the reader and the decoded video."""
    vae = read_json(pretrained.folder / "vae/config.json")
    channels = vae.get("decoder_base_dim") or vae.get("base_dim", 96)
    pixels = math.prod(largest.size) // (vae.get("patch_size") or 1) ** 2
    layer_bytes = pixels * channels * working_dtype(cost.device).itemsize
    fixed, per_frame = _DECODER_VALUES[fills_a_device(cost.tokens)]
    tokens_per_frame = 2 * pretrained.geometry.tokens(1, largest.size)
    return replace(
        cost,
        other_clip_bytes=fixed * layer_bytes + reader.gradient_bytes,
        other_token_bytes=per_frame * layer_bytes // tokens_per_frame,
    )
