"""Training a LoRA, as a job for the driver."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace

import torch

from motiontune.backbone.wan.experts import adapter_digest
from motiontune.data.batches import FixedSamples
from motiontune.data.clips import Clip
from motiontune.data.examples import Examples
from motiontune.files.cache import Cache
from motiontune.files.storage import digest
from motiontune.finetune.adapters import Adapters, read_loras_of_run
from motiontune.finetune.tuned import Tuned
from motiontune.pages.run import RunPage, write_run_page
from motiontune.progress import counted, say
from motiontune.training import workers
from motiontune.training.memory.estimate import Estimate
from motiontune.training.runs.driver import Phase
from motiontune.training.runs.folder import (
    BEST,
    CHECKPOINTS,
    LAST,
    PAGE,
    checkpoint_path,
    find_weights,
)
from motiontune.training.runs.history import LogLine
from motiontune.training.runs.plan import RunPlan
from motiontune.training.stopping import FLOW_LOSS, MOTION_LOSS
from motiontune.workflows.train import method
from motiontune.workflows.train.previews import Previews
from motiontune.workflows.train.probes import Probes, evaluated_clips
from motiontune.workflows.train.results import Trained
from motiontune.workflows.train.settings import ResolvedSettings
from motiontune.workflows.train.workload import Workload


class LoraJob:
    """A `TrainingJob`. Its `adapters` are as they stand at step 0."""

    def __init__(self, plan: RunPlan[ResolvedSettings, Clip], adapters: Adapters) -> None:
        self.plan, self._adapters, self._folder = plan, adapters, plan.start.folder
        self._settings = settings = plan.settings
        self._notes = list(plan.data.notes)
        # The rate never depends on the number of steps, so a longer run continues a shorter one.
        warmup = max(settings.warmup_steps, 1)
        usual = plan.schedule(settings.batch_size, lambda step: min(1.0, step / warmup), plan.steps)
        stop_by = settings.watched_loss if settings.early_stop else None
        self._schedule = replace(usual, averaged=settings.average, stop_by=stop_by)
        self._workload = Workload(plan, self._schedule)
        self._preserved = method.other_captions(settings, plan.pretrained, plan.data.split.all)

    def estimate(self) -> Estimate:
        return self._workload.estimate()

    def hashes(self) -> dict[str, str]:
        init, experts = self._settings.init, self.plan.pretrained.experts
        hashes = {"init": adapter_digest(find_weights(init)[0], experts)} if init else {}
        if self._settings.preserve and self._preserved:
            hashes["preserve"] = digest(self._preserved)
        return hashes

    def has_learned(self) -> bool:
        folder = self._folder
        files = [folder / LAST, folder / BEST, *(folder / CHECKPOINTS).glob("*.safetensors")]
        return any(read_loras_of_run(path)[1].step for path in files if path.exists())

    def phases(self) -> Generator[Phase, None, None]:
        plan, settings, count = self.plan, self._settings, len(self.plan.data.split.training)
        with workers.apart("following the camera"):
            clips, notes = method.filmed_for(settings, plan.data.split.all)
        self._note(notes)
        examples, heldout = self._encode(clips), clips[count:]
        self._training, notes = method.clips_to_train_on(settings, clips[:count], examples)
        self._note(notes)

        adapters = self._adapters.to(plan.cost.device)
        tuned = Tuned(examples.pipeline, adapters, plan.data.fps)
        shown = method.teaching_clips(settings, heldout) or self._training
        from_image = settings.image_share == 1
        evaluated = evaluated_clips(heldout, settings)
        samples = FixedSamples(evaluated, examples, settings.micro_batch_size, from_image)
        self._probes = Probes(tuned, samples, shown)
        self._previews = Previews(tuned, examples, shown[: settings.previews], from_image)
        optimiser = torch.optim.AdamW(
            adapters.parameters.values(),
            settings.lr,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        with tuned.applied():
            objective = method.objective(
                settings, adapters, self._training, examples, self._preserved
            )
            yield Phase(objective, optimiser, self._schedule)

    def evaluate(self) -> Mapping[str, float]:
        return self._probes.heldout()

    def publish(self, log: Sequence[LogLine]) -> None:
        step, share = int(log[-1]["step"]), self._probes.feedback_share()
        paths = [self._folder / LAST]
        if step and self._schedule.evaluates(step):
            paths.append(checkpoint_path(self._folder, step))
        if self.result(log).best_step == step:
            paths.append(self._folder / BEST)
        for path in paths:
            self._adapters.write(path, step, share)

    def preview(self, log: Sequence[LogLine]) -> None:
        step = int(log[-1]["step"])
        if step in self._workload.preview_steps or self._schedule.has_ended(log):
            self._previews.update(f"step {step}")

    def write_page(self, log: Sequence[LogLine], *, training: bool) -> None:
        plan, settings, result = self.plan, self._settings, self.result(log)
        facts = {
            "Model": plan.pretrained.title,
            "Preset": settings.preset,
            "Clips": f"{len(self._training)} trained on, {len(plan.data.split.heldout)} held out",
            "Frame rate": f"{plan.data.fps:.4g} fps",
            "LoRA": f"rank {settings.rank}, {plan.cost.trainable:,} trained parameters",
            "Optimiser": f"rate {settings.lr:.2g}, {counted(settings.batch_size, 'clip')} a step",
        }
        if settings.fp8:
            facts["Frozen weights"] = "stored in fp8"
        if result.best_step is not None:
            facts["Best checkpoint"] = f"step {result.best_step}"
        if self._probes.has_feedback:
            share = read_loras_of_run(self._folder / LAST)[1].feedback_share
            facts["Feedback"] = f"carries {share:.1%} of the effect"
        page = RunPage(
            title=self._folder.resolve().name,
            headline=result.summary,
            step=int(log[-1]["step"]),
            steps=result.steps,
            training=training,
            facts=facts,
            notes=self._notes,
            metrics=list(log),
            rows=self._previews.rows,
        )
        write_run_page(self._folder / PAGE, page)

    def result(self, log: Sequence[LogLine]) -> Trained:
        flow, watched = (_measured(log, name) for name in (FLOW_LOSS, self._settings.watched_loss))
        motion = watched if self._settings.watched_loss == MOTION_LOSS else {}
        steps = int(log[-1]["step"]) if self._schedule.has_ended(log) else self.plan.steps
        return Trained(
            run=self._folder,
            steps=steps,
            stopped_early=steps < self._settings.steps,
            trainable_parameters=self.plan.cost.trainable,
            total_parameters=self.plan.total_parameters,
            heldout_loss_before=next(iter(flow.values()), None),
            heldout_loss=next(reversed(flow.values()), None),
            heldout_motion_loss_before=next(iter(motion.values()), None),
            heldout_motion_loss=next(reversed(motion.values()), None),
            best_step=min(watched, key=watched.__getitem__, default=None),
        )

    def _note(self, notes: Sequence[str]) -> None:
        self._notes += notes
        if notes and not self.plan.finished:
            say("\n".join(notes))

    def _encode(self, clips: list[Clip]) -> Examples:
        pretrained = self.plan.pretrained
        labellers = method.labellers(self._settings, pretrained.geometry)
        examples = Examples(self.plan.pipeline(), Cache(), labellers)
        own = workers.cache_shard(clips, examples.cache)
        windows = [window for clip in own for window in clip.windows]
        prompts = map(pretrained.prompt, [*(clip.caption for clip in own), *self._preserved])
        with workers.apart("encoding the clips") as check:
            examples.prepare(windows, [pretrained.defaults.negative_prompt, *prompts], check)
        return examples


def _measured(log: Sequence[LogLine], name: str) -> dict[int, float]:
    """A held-out loss, by step."""
    return {int(line["step"]): line[name] for line in log if name in line}
