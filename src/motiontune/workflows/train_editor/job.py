"""Training an editor, as a job for the driver: two checks, then the anchors, then the adapters."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import torch

from motiontune.backbone.pipeline import clips_per_pass
from motiontune.data.examples import Examples
from motiontune.data.pairs import EditPair
from motiontune.editing import checks
from motiontune.editing.condition import principal_axes
from motiontune.editing.demonstrations import generate_for_training, with_generated
from motiontune.editing.editor import Editor, has_learned
from motiontune.editing.memory import fills_a_device
from motiontune.editing.models import require_editing
from motiontune.editing.objectives import AdapterObjective, AnchorObjective, Curriculum, Draw
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.rewriting import choose_rewriter
from motiontune.errors import InputError
from motiontune.evaluation.gates.verdict import Gates
from motiontune.files.cache import Cache
from motiontune.geometry import evenly_spaced
from motiontune.pages.run import RunPage, write_run_page
from motiontune.pages.videos import VideoRow
from motiontune.perception.readers import BehaviourReader
from motiontune.progress import counted, say
from motiontune.training import workers
from motiontune.training.loop import Schedule, rise_and_fall
from motiontune.training.memory.estimate import Estimate
from motiontune.training.runs.driver import Phase
from motiontune.training.runs.folder import ANCHORS, LAST, PAGE
from motiontune.training.runs.history import LogLine
from motiontune.workflows.train_editor.plan import (
    COMPRESSED_CHANNELS,
    EditorPlan,
    editor_config,
    pairs_to_check,
)
from motiontune.workflows.train_editor.previews import judged_edit
from motiontune.workflows.train_editor.results import TrainedEditor
from motiontune.workflows.train_editor.settings import PRESETS

_PAIRS_FOR_AXES, _PAIRS_FOR_READER_TEST, _PAIRS_ON_PAGE = 256, 16, 4
_ANCHOR_BATCH, _ANCHOR_RATE = 32, 4e-3
_RISING = "Behaviour supervision does not train the flow loss, so the held-out loss may rise."


class EditorJob:
    """A `TrainingJob`."""

    def __init__(self, plan: EditorPlan, reader: BehaviourReader) -> None:
        self._reader = reader
        self.plan, self._settings, self._weights = plan, plan.settings, plan.start.folder / LAST
        self._training, heldout = plan.data.split.training, plan.data.split.heldout
        self._few = pairs_to_check(plan.cost.tokens)
        # A held-out take may have more pairs than an evaluation can afford.
        picks = evenly_spaced(len(heldout), min(len(heldout), self._few))
        self._heldout = [heldout[pick] for pick in picks]
        self._editing = require_editing(plan.pretrained)
        self._sampling = plan.pretrained.defaults.with_guidance(self._editing.guidance)
        self._edits: list[tuple[VideoRow, Gates]] = []

    def estimate(self) -> Estimate:
        has_rollouts = self._settings.phases[1] > 0
        return self.plan.estimate(
            None if has_rollouts else self.plan.seconds(self._settings.batch_size)
        )

    def hashes(self) -> dict[str, str]:
        return {"reader": self._reader.fingerprint}

    def has_learned(self) -> bool:
        return self._weights.exists() and has_learned(self._weights)

    def phases(self) -> Generator[Phase, None, None]:
        plan, settings = self.plan, self._settings
        if plan.start.step and not self._weights.exists():
            raise InputError(f"{self._weights} is gone. Restore it, or choose another --out.")
        rewriter = choose_rewriter(settings.rewriter, plan.pretrained, plan.cost.device)
        to_generate = with_generated(self._training) if settings.phases[1] else ()
        if rewriter and not plan.start.step and any(pair.prompt is None for pair in to_generate):
            rewriter.checked()
        self._pairs = self._encode_pairs()
        with workers.apart("checking the model"):
            if workers.is_first() and not self._weights.exists():
                self._new_editor().write(self._weights)
        self._editor = editor = Editor.read(self._weights, plan.pretrained).to(plan.cost.device)

        # Once the adapters have learned from the anchors, those must not change.
        if editor.anchors is not None and not plan.start.step:
            yield self._anchor_phase()

        with workers.apart("generating demonstrations"):
            own = workers.cache_shard(to_generate, self._pairs.examples.cache)
            generated = generate_for_training(self._pairs, own, rewriter)
        if len(own) < len(to_generate):  # The other workers have cached the rest.
            generated = generate_for_training(self._pairs, to_generate, rewriter)
        curriculum = Curriculum(
            settings.batch_size,
            settings.phases[0],
            PRESETS[settings.preset].preservation,
            generated,
            checkpointed=fills_a_device(plan.cost.tokens),
        )
        self._objective = AdapterObjective(
            editor, self._pairs, self._training, settings.seed, self._sampling, curriculum
        )
        yield self._adapter_phase()

    @torch.no_grad()
    def evaluate(self) -> Mapping[str, float]:
        """Both losses on held-out pairs at fixed noise, with L_act at the adapters' last step."""
        objective, last = self._objective, self._objective.gated_steps - 1
        groups = list(self._pairs.by_shape(self._heldout))
        draws = [Draw([self._heldout[place] for place in places], places, 0) for places in groups]
        losses = {
            "heldout_loss": [objective.flow_losses(draw) for draw in draws],
            "heldout_action_loss": [objective.behaviour_losses(draw, last) for draw in draws],
        }
        sizes = list(map(len, groups))
        return {k: fmean([x.primary.item() for x in v], sizes) for k, v in losses.items() if v}

    def publish(self, log: Sequence[LogLine]) -> None:
        self._editor.write(self._weights)

    def preview(self, log: Sequence[LogLine]) -> None:
        if log[-1]["step"] == self.plan.steps:
            shown = (self._heldout or self._training)[:_PAIRS_ON_PAGE]
            self._edits = [judged_edit(self._editor, self._sampling, self._pairs, p) for p in shown]

    def write_page(self, log: Sequence[LogLine], *, training: bool) -> None:
        settings, folder = self._settings, self.plan.start.folder
        flow_steps, behaviour_steps = settings.phases
        page = RunPage(
            title=folder.resolve().name,
            headline="An editor that takes its action from a demonstration",
            detail="Each edit should show the source's subjects doing what the demonstration does."
            if self._edits
            else "A few of its edits will be shown here after the last step.",
            step=int(log[-1]["step"]),
            steps=self.plan.steps,
            training=training,
            facts={
                "Model": self.plan.pretrained.title,
                "Preset": settings.preset,
                "Steps": f"{flow_steps} of flow matching, {behaviour_steps} of behaviour",
                "Adapters": f"rank {settings.rank}, down to σ = {self._editor.config.gate:g}",
                "Reader": settings.reader,
            },
            notes=[_RISING] if behaviour_steps else [],
            metrics=list(log),
            rows=[row for row, _ in self._edits],
        )
        write_run_page(folder / PAGE, page)

    def result(self, log: Sequence[LogLine]) -> TrainedEditor:
        return TrainedEditor(
            run=self.plan.start.folder,
            steps=self.plan.steps,
            trainable_parameters=sum(each.numel() for each in self._editor.parameters()),
            gate=self._editor.config.gate,
            heldout_loss=log[-1].get("heldout_loss"),
            heldout_action_loss=log[-1].get("heldout_action_loss"),
            edits=tuple(gates for _, gates in self._edits),
        )

    def _encode_pairs(self) -> PairCache:
        plan, cost = self.plan, self.plan.cost
        is_limited = cost.clips < min(clips_per_pass(cost.tokens), self._settings.batch_size)
        examples, limit = Examples(plan.pipeline(), Cache()), cost.clips if is_limited else None
        pairs = PairCache(examples, self._reader, self._editing.edit_prefix, limit)
        with workers.apart("encoding the pairs"):
            pairs.prepare(workers.cache_shard(plan.data.split.all, examples.cache))
        return pairs

    def _new_editor(self) -> Editor:
        """An untrained editor, if the reader can teach these pairs' actions."""
        settings, pairs = self._settings, self._pairs
        if (gate := settings.gate) is None:
            sample = self._spread(self._few)[: self._few]
            gate, shares = checks.choose_gate(pairs, sample, self._sampling)
            measured = ", ".join(f"{share:.0%} from σ = {at:g}" for at, share in shares.items())
            say(
                f"Injection test: of {counted(len(sample), 'target')}, the frozen model finishes "
                f"{measured}. So the adapters act down to σ = {gate:g} (--gate)."
            )
        sample = self._spread(_PAIRS_FOR_READER_TEST)
        share = checks.reader_preference(pairs, sample)
        say(f"Reader test: it prefers the target to the source in {share:.0%} of {len(sample)}.")
        if settings.phases[1] and settings.check_reader and share < checks.READER_BAR:
            raise InputError(
                f"The {settings.reader} reader prefers the target to the source in only "
                f"{share:.0%} of {counted(len(sample), 'pair')} of {self.plan.data.source}, so it "
                "cannot teach their actions. Use pairs that differ more, another --reader, or "
                "--preset direct."
            )
        features = (pairs.features([pair.target]) for pair in self._spread(_PAIRS_FOR_AXES))
        config = editor_config(settings, pairs.reader, gate, pairs.reader.fingerprint)
        axes = principal_axes(features, COMPRESSED_CHANNELS)
        return Editor(config, axes, self.plan.pretrained, settings.seed)

    def _spread(self, count: int) -> Sequence[EditPair]:
        """Training pairs from all over the manifest: `count` or more, if there are so many."""
        return self._training[:: max(len(self._training) // count, 1)]

    def _anchor_phase(self) -> Phase:
        steps = self._settings.anchor_steps
        objective = AnchorObjective(self._editor, self._pairs, self._training, self._settings.seed)
        optimiser = torch.optim.AdamW(objective.parameters.values(), _ANCHOR_RATE, fused=True)
        schedule = Schedule(steps, _ANCHOR_BATCH, rate=lambda step: rise_and_fall(step, steps))
        return Phase(objective, optimiser, schedule, subfolder=ANCHORS)

    def _adapter_phase(self) -> Phase:
        plan, settings = self.plan, self._settings
        flow_steps, behaviour_steps = settings.phases

        def rate(step: int) -> float:
            if step <= flow_steps:
                return settings.lr * rise_and_fall(step, flow_steps)
            return settings.behaviour_lr * rise_and_fall(step - flow_steps, behaviour_steps)

        passes = flow_steps + behaviour_steps * self._sampling.steps  # Behaviour runs the sampler.
        schedule = replace(plan.schedule(settings.batch_size, rate, passes), evaluations=5)
        parameters = self._objective.parameters.values()
        optimiser = torch.optim.AdamW(parameters, lr=1.0, betas=(0.9, 0.99), fused=True)
        return Phase(self._objective, optimiser, schedule)
