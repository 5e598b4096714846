"""What a LoRA's run does besides its steps, settled beforehand so that the estimate counts it."""

from collections.abc import Sequence

from motiontune.data.clips import Clip
from motiontune.training.loop import Schedule
from motiontune.training.memory.arithmetic import Work, forward_work, vae_work
from motiontune.training.memory.estimate import Estimate
from motiontune.training.runs.plan import RunPlan
from motiontune.workflows.train import method, probes
from motiontune.workflows.train.previews import preview_steps, preview_work
from motiontune.workflows.train.settings import ResolvedSettings


class Workload:
    """The `preview_steps`, and the cost of the whole run if it does not stop early."""

    def __init__(self, plan: RunPlan[ResolvedSettings, Clip], schedule: Schedule) -> None:
        self._plan, self._schedule = plan, schedule
        settings, heldout = plan.settings, plan.data.split.heldout
        self._evaluated = probes.evaluated_clips(heldout, settings)
        shown = (
            method.teaching_clips(settings, own) for own in (heldout, plan.data.split.training)
        )
        self._shown = next(filter(None, shown))
        self._extra = method.extra_passes(settings)
        self._one_preview = preview_work(plan.pretrained, self._shown[: settings.previews])
        step = settings.batch_size * plan.sample_work(self._extra)
        evaluations = filter(schedule.evaluates, range(1, plan.steps + 1))
        self.preview_steps = preview_steps(evaluations, self._one_preview, step)

    def estimate(self) -> Estimate:
        plan = self._plan
        # The base model's videos are made once, besides those of each preview that is left.
        previews = 1 + sum(step >= plan.start.step for step in self.preview_steps)
        others = {
            "evaluation": self._evaluation(),
            "previews": previews * self._one_preview,
            "encoding": Work() if plan.start.step else self._encoding(),
        }
        parts = plan.parts(plan.settings.batch_size, self._extra, others)
        seconds = sum(part.seconds or 0 for part in parts.values())
        return plan.estimate(seconds if plan.planner.is_here else None, parts)

    def _evaluation(self) -> Work:
        plan, settings, experts = self._plan, self._plan.settings, self._plan.cost.experts
        left = range(plan.start.step + 1 if plan.start.step else 0, plan.steps + 1)
        evaluations = sum(map(self._schedule.evaluates, left))
        heldout = evaluations * probes.heldout_passes(settings, experts)
        feedback = probes.feedback_passes(settings, experts, sum(map(self._schedule.saves, left)))
        few = probes.feedback_clips(self._shown, settings.micro_batch_size)
        return heldout * self._forward(self._evaluated) + feedback * self._forward(few)

    def _forward(self, clips: Sequence[Clip]) -> Work:
        """One pass over each clip's middle window."""
        pretrained, windows = self._plan.pretrained, (clip.middle_window for clip in clips)
        tokens = (pretrained.geometry.tokens(window.frames, window.size) for window in windows)
        return sum((forward_work(pretrained.dimensions, count) for count in tokens), Work())

    def _encoding(self) -> Work:
        """With an empty cache. A model that needs an image encodes that as a second video."""
        pretrained, shapes = self._plan.pretrained, self._plan.data.shapes(heldout_too=True)
        each = (count * vae_work(pretrained, *shape).encoding for shape, count in shapes.items())
        return (2 if pretrained.needs_image else 1) * sum(each, Work())
