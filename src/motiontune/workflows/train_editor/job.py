"""Training an editor: read the pairs, check, train the anchors, then train the adapters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import torch

from motiontune.backbone.pipeline import Pipeline, clips_per_pass
from motiontune.backbone.runtime.compiling import worth_compiling
from motiontune.backbone.wan.pretrained import PARTS, Pretrained, SamplingDefaults
from motiontune.data.examples import Examples
from motiontune.data.pairs import EditPair
from motiontune.devices import pick_device, within_memory
from motiontune.editing import checks
from motiontune.editing.condition import principal_axes
from motiontune.editing.demonstrations import generate_for_training, with_generated
from motiontune.editing.editor import Editor, EditorConfig
from motiontune.editing.objectives import AdapterObjective, AnchorObjective, Curriculum, Draw
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.presets import PRESETS
from motiontune.errors import InputError
from motiontune.evaluation.gates.verdict import Gates
from motiontune.files.cache import Cache
from motiontune.files.outputs import claim_folder
from motiontune.files.storage import digest
from motiontune.geometry import evenly_spaced
from motiontune.perception.language import VisionLanguageModel
from motiontune.perception.readers import open_reader
from motiontune.progress import counted, say
from motiontune.training.loop import Schedule, fit
from motiontune.training.rates import rise_and_fall
from motiontune.training.runs.dashboards import dashboard
from motiontune.training.runs.folder import LAST
from motiontune.training.runs.history import LogLine
from motiontune.training.runs.record import RunRecord, library_versions, write_record
from motiontune.training.state import saved_step
from motiontune.workflows.edit.models import choose_rewriter, require_editing
from motiontune.workflows.train_editor.page import write_editor_page
from motiontune.workflows.train_editor.pairs import RunPairs, choose_pairs
from motiontune.workflows.train_editor.resume import ANCHORS, resume_or_clear
from motiontune.workflows.train_editor.settings import ResolvedEditorSettings

_COMPRESSED = 32
_AXES_FROM = 256
_READER_TESTS = 16
_ANCHOR_BATCH, _ANCHOR_RATE = 32, 4e-3


@dataclass
class EditorJob:
    settings: ResolvedEditorSettings
    pretrained: Pretrained
    source: Path
    pairs: Sequence[EditPair]
    folder: Path
    begun: RunRecord | None
    """The record of the run to resume, if it has taken a step."""

    def run(self, *, resuming: bool) -> tuple[Editor, list[LogLine], tuple[Gates, ...]]:
        settings, record = self.settings, self._describe()
        with (
            claim_folder(self.folder, "editor", recognised=resuming),
            within_memory("Use a smaller --size or fewer --frames."),
        ):
            begun = resume_or_clear(self.folder, record, self._chosen.resumed)
            write_record(self.folder, record)
            unprompted = any(pair.prompt is None for pair in with_generated(self._supervised))
            if self._rewriter and unprompted and not begun:
                self._rewriter.checked()
            say(
                f"Training on {counted(len(self._training), 'pair')}, "
                f"with {len(self._chosen.split.heldout)} held out."
            )
            self._pair_cache.prepare(self._chosen.split.all)
            editor = Editor.read(self.folder / LAST, self.pretrained) if begun else self._start()
            editor.to(self._pair_cache.reader.device)
            # Once the adapters have learned from the anchors, those must not change.
            if editor.anchors is not None and not saved_step(self.folder):
                self._train_anchors(editor)
            records = self._train_adapters(editor)
            shown = (self._heldout or self._training)[: min(self._few, 4)]
            gates = write_editor_page(
                self.folder, settings, editor, self._sampling, self._pair_cache, shown, records
            )
            return editor, records, gates

    def _start(self) -> Editor:
        """A new editor, if the two checks allow one."""
        settings, pair_cache, preset = (
            self.settings,
            self._pair_cache,
            PRESETS[self.settings.preset],
        )
        sample, gate = self._spread(self._few)[: self._few], settings.gate
        if gate is None:
            gate, shares = checks.choose_gate(pair_cache, sample, self._sampling)
            measured = ", ".join(f"{share:.0%} from σ = {at:g}" for at, share in shares.items())
            say(
                f"Injection test: of {counted(len(sample), 'target')}, the frozen model finishes "
                f"{measured}. So the adapters act down to σ = {gate:g} (--gate)."
            )
        sample = self._spread(_READER_TESTS)
        share = checks.reader_preference(pair_cache, sample)
        say(f"Reader test: it prefers the target to the source in {share:.0%} of {len(sample)}.")
        if settings.phases[1] and settings.check_reader and share < checks.READER_BAR:
            raise InputError(
                f"The {settings.reader} reader prefers the target to the source in only "
                f"{share:.0%} of {counted(len(sample), 'pair')} of {self.source}, so it cannot "
                "teach their actions. Use pairs that differ more, another --reader, or "
                "--preset direct."
            )
        reader = pair_cache.reader
        features = (pair_cache.features([pair.target]) for pair in self._spread(_AXES_FROM))
        config = EditorConfig(
            reader=reader.name,
            reader_frames=reader.frames,
            reader_side=reader.side,
            reader_weights=reader.fingerprint,
            gate=gate,
            rank=settings.rank,
            centred=reader.sees_appearance,
            anchored=preset.anchor,
        )
        editor = Editor(
            config, principal_axes(features, _COMPRESSED), self.pretrained, settings.seed
        )
        editor.write(self.folder / LAST)
        return editor

    def _spread(self, count: int) -> Sequence[EditPair]:
        """Training pairs from all over the manifest: `count` or more, if there are so many."""
        return self._training[:: max(len(self._training) // count, 1)]

    def _train_anchors(self, editor: Editor) -> None:
        steps = self.settings.anchor_steps
        objective = AnchorObjective(editor, self._pair_cache, self._training, self.settings.seed)
        optimiser = torch.optim.AdamW(objective.parameters.values(), _ANCHOR_RATE, fused=True)
        schedule = Schedule(steps, _ANCHOR_BATCH, rate=lambda step: rise_and_fall(step, steps))
        fit(objective, [optimiser], schedule, self.folder / ANCHORS)

    def _train_adapters(self, editor: Editor) -> list[LogLine]:
        settings, pair_cache = self.settings, self._pair_cache
        flow_steps, behaviour_steps = settings.phases
        generated = generate_for_training(
            pair_cache, with_generated(self._supervised), self._rewriter
        )
        preservation = PRESETS[settings.preset].preservation
        curriculum = Curriculum(
            settings.batch_size, flow_steps, preservation, generated, checkpointed=self._large
        )
        objective = AdapterObjective(
            editor, pair_cache, self._training, settings.seed, self._sampling, curriculum
        )

        def rate(step: int) -> float:
            if step <= flow_steps:
                return settings.lr * rise_and_fall(step, flow_steps)
            return settings.behaviour_lr * rise_and_fall(step - flow_steps, behaviour_steps)

        passes = flow_steps + behaviour_steps * self._sampling.steps  # which roll the sampler out
        tokens = passes * settings.batch_size * self._tokens
        schedule = Schedule(
            flow_steps + behaviour_steps,
            settings.batch_size,
            rate=rate,
            checkpoints=self.pretrained.dimensions.blocks * self._large,
            compiled=worth_compiling(self.pretrained.dimensions, pair_cache.reader.device, tokens),
            evaluations=5,
        )
        optimiser = torch.optim.AdamW(
            objective.parameters.values(), lr=1.0, betas=(0.9, 0.99), fused=True
        )
        with dashboard(settings.dashboard, self.folder, dict(settings)) as watch:
            return fit(
                objective,
                [optimiser],
                schedule,
                self.folder,
                evaluate=lambda: self._evaluate(objective),
                publish=lambda _: editor.write(self.folder / LAST),
                watch=watch,
            )

    @torch.no_grad()
    def _evaluate(self, objective: AdapterObjective) -> dict[str, float]:
        """Both losses on held-out pairs at fixed noise; L_act at the last step within the gate."""
        last = objective.gated_steps - 1
        groups = list(self._pair_cache.by_shape(self._heldout))
        draws = [Draw([self._heldout[place] for place in places], places, 0) for places in groups]
        losses = {
            "heldout_loss": [objective.flow_losses(draw) for draw in draws],
            "heldout_action_loss": [objective.behaviour_losses(draw, last) for draw in draws],
        }
        sizes = list(map(len, groups))
        return {k: fmean([x.primary.item() for x in v], sizes) for k, v in losses.items() if v}

    def _describe(self) -> RunRecord:
        clips = self._chosen.records()
        return RunRecord(
            kind="editor",
            settings=self.settings.model_dump(),
            hashes={
                "model": self.pretrained.digest(*PARTS, cache=Cache()),
                "data": digest([clip.model_dump() for clip in clips]),
                "reader": self._pair_cache.reader.fingerprint,
            },
            versions=library_versions(),
            source=str(self.source.resolve()),
            fps=self.pairs[0].source.fps,
            shift=self.pretrained.shift,
            clips=clips,
            listing=self._chosen.listing,
        )

    @cached_property
    def _tokens(self) -> int:
        """Of the largest pair, source and target together."""
        tokens = self.pretrained.geometry.tokens
        return 2 * max(tokens(pair.source.frames, pair.source.size) for pair in self.pairs)

    @property
    def _large(self) -> bool:
        """Whether a pair fills a device. Then blocks and decoder recompute their activations."""
        return clips_per_pass(self._tokens) < 2

    @property
    def _few(self) -> int:
        """How many pairs a check or an evaluation can afford."""
        return 4 if self._large else 16

    @cached_property
    def _chosen(self) -> RunPairs:
        return choose_pairs(self.source, self.pairs, self.begun, self._few)

    @property
    def _heldout(self) -> Sequence[EditPair]:
        """As many as an evaluation can afford, however many pairs their takes have."""
        heldout = self._chosen.split.heldout
        return [heldout[i] for i in evenly_spaced(len(heldout), min(len(heldout), self._few))]

    @property
    def _training(self) -> Sequence[EditPair]:
        return self._chosen.split.training

    @property
    def _supervised(self) -> Sequence[EditPair]:
        """The pairs of behaviour supervision, if there is any."""
        return self._training if self.settings.phases[1] else ()

    @cached_property
    def _rewriter(self) -> VisionLanguageModel | None:
        device = self._pair_cache.reader.device
        return choose_rewriter(self.settings.rewriter, self.pretrained, device)

    @cached_property
    def _pair_cache(self) -> PairCache:
        device, first = pick_device(self.settings.device), self.pairs[0].source
        reader = open_reader(self.settings.reader, first.frames, first.size, device)
        examples = Examples(Pipeline(self.pretrained, device), Cache())
        return PairCache(examples, reader, require_editing(self.pretrained).edit_prefix)

    @property
    def _sampling(self) -> SamplingDefaults:
        return self.pretrained.defaults.with_guidance(require_editing(self.pretrained).guidance)
