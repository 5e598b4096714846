"""Making an edit: rewrite the instruction, demonstrate, transfer, and judge each try."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.pretrained import BUILTIN, Pretrained, SamplingDefaults
from motiontune.devices import pick_device, within_memory
from motiontune.editing.adapter import source_context
from motiontune.editing.editor import Editor, has_learned
from motiontune.editing.rewriting import rewrite
from motiontune.editing.transfer import transfer
from motiontune.evaluation.gates.choice import in_world
from motiontune.evaluation.gates.footage import footage_gates
from motiontune.evaluation.gates.verdict import Gates
from motiontune.evaluation.gates.world import world_gates
from motiontune.perception.language import VisionLanguageModel
from motiontune.perception.readers import BehaviourReader
from motiontune.progress import say
from motiontune.simulator.instructions import named_motion
from motiontune.training.memory.sampling_time import sampling_seconds, say_if_long
from motiontune.video import Video
from motiontune.video.arranging import stretch
from motiontune.video.display import Pixels
from motiontune.workflows.edit.caveats import OFF_WORLD, demonstration_caveats, instruction_caveats
from motiontune.workflows.edit.models import choose_rewriter, require_editing
from motiontune.workflows.edit.results import Edit


@dataclass
class EditJob:
    pretrained: Pretrained
    sampling: SamplingDefaults
    source: Video
    instruction: str
    demo: Video | None
    weights: Path | None
    """The editor's. None leaves the frozen model alone."""
    prompt: str | None
    guidance: float | None
    rewriter: str | Path | None
    judge: str | Path | None
    device: str | None

    def best(self, seeds: Sequence[int]) -> Edit:
        """The best of one try for each seed, at the source's length and size."""
        with within_memory("Trim the source, or scale it down."):
            steered, judge = self._reader is not None, self._open_judge()  # Either may be refused.
            for caveat in (caveats := list(self._caveats())):
                say(caveat)
            generates = steered and not self.demo
            say_if_long(len(seeds) * self._seconds_per_try(generates), self._pipeline.device)
            prompt = (self.prompt or self._rewrite()) if generates else None
            # All are made before any is judged, so that the judge does not crowd the sampler.
            made = list(self._make(prompt, seeds))
            judged = [self._gates(frames, shown, judge) for frames, shown in made]
        kept = max(range(len(seeds)), key=lambda place: judged[place].merit)
        if len(seeds) > 1:
            passing = sum(gates.passed for gates in judged)
            say(f"{passing} of {len(seeds)} tries passed every gate. Kept seed {seeds[kept]}.")
        if judged[kept].failed and steered and not caveats:
            say("A gate failed. More --tries may help, or a --demo that is framed like the source.")
        (frames, shown), (count, height, width) = made[kept], self.source.frames.shape[:3]
        frames = stretch(frames, count, (height, width))
        return Edit(frames, self.source.fps, judged[kept], shown, prompt, seeds[kept])

    def _caveats(self) -> Iterable[str]:
        if not self._on_world:
            return [OFF_WORLD.format("source")] if self.pretrained.name == BUILTIN else []
        if self.demo:
            demo = stretch(self.demo.frames, self.sampling.frames, self.sampling.size)
            return demonstration_caveats(self._frames, self.instruction, demo)
        return instruction_caveats(self._frames, self.instruction) if self._templated else ()

    def _seconds_per_try(self, generates: bool) -> float:
        """For an edit, and for its demonstration if the job `generates` one."""
        pretrained, sampling, device = self.pretrained, self.sampling, self._pipeline.device
        editing = sampling.with_guidance(self._guidance)
        demonstration = sampling_seconds(pretrained, sampling, device) if generates else 0
        return demonstration + sampling_seconds(pretrained, editing, device, streams=2)

    def _rewrite(self) -> str:
        rewriter = choose_rewriter(self.rewriter, self.pretrained, self._pipeline.device)
        prompt = rewrite(self._frames, self.instruction, rewriter)
        if rewriter is not None:
            rewriter.free()
        say(f"Generating a demonstration of: {prompt}")
        return prompt

    def _make(
        self, prompt: str | None, seeds: Sequence[int]
    ) -> Iterator[tuple[Pixels, Video | None]]:
        """For each seed, the edit at the model's size, and its demonstration."""
        pipeline, sampling = self._pipeline, self.sampling
        editing = require_editing(self.pretrained)
        negative, instruction, wanted = pipeline.encode_texts(
            [
                sampling.negative_prompt,
                editing.edit_prefix + self.instruction,
                self.pretrained.prompt(prompt or ""),
            ]
        )
        sources = encode(pipeline.load_vae(), self._frames[None])
        frozen = Conditions([instruction], negative, sources=[sources])
        if self._editor:
            context = source_context(
                pipeline.load_vae(), self._frames, self.pretrained.geometry.patch
            )
        for seed in seeds:
            shown, conditions = self.demo, frozen
            if prompt is not None:
                guided = sampling.with_guidance(editing.demonstration_guidance or sampling.guidance)
                [frames] = pipeline.generate([wanted], negative, [seed], guided)
                shown = Video(frames, self.source.fps * len(frames) / len(self.source.frames))
            if self._editor and self._reader and shown:
                features = self._reader(shown.frames[None])
                conditions = self._editor.steer(frozen, context[None], features)
            [edited] = transfer(
                pipeline, conditions, [seed], sampling.with_guidance(self._guidance)
            )
            yield edited, shown

    def _gates(
        self, output: Pixels, shown: Video | None, judge: VisionLanguageModel | None
    ) -> Gates:
        """No target is known, so none is read."""
        source, reference = self._frames, shown.frames if shown else None
        if not self._on_world:
            return footage_gates(
                output,
                source,
                reference,
                self.instruction,
                reader=self._reader,
                judge=judge,
                device=self.device,
            )
        # A generated demonstration may be wrong, so the instruction outranks it. One that the
        # template made without knowing the motion is no reference at all.
        motion = named_motion(self.instruction)
        if not self.demo and (motion or self._templated):
            return world_gates(output, source, motion=motion)
        return world_gates(output, source, reference=reference)

    def _open_judge(self) -> VisionLanguageModel | None:
        if self.judge is not None and self._on_world:
            say("The world's gates are exact, so --judge is not used.")
        elif self.judge is not None:
            return VisionLanguageModel(self.judge, self._pipeline.device).checked()
        return None

    @cached_property
    def _editor(self) -> Editor | None:
        if self.weights is None:
            return None
        editor = Editor.read(self.weights, self.pretrained).to(self._pipeline.device)
        if not has_learned(self.weights):
            say(f"{self.weights} has learned nothing yet. Run its train-editor command to go on.")
        return editor

    @cached_property
    def _reader(self) -> BehaviourReader | None:
        return self._editor.open_reader() if self._editor else None

    @property
    def _guidance(self) -> float:
        return require_editing(self.pretrained).guidance if self.guidance is None else self.guidance

    @property
    def _templated(self) -> bool:
        """Whether, on the world, the template writes the demonstration's prompt."""
        return bool(self.weights) and not (self.demo or self.prompt or self.rewriter)

    @cached_property
    def _on_world(self) -> bool:
        return in_world(self.pretrained.name, self._frames)

    @cached_property
    def _frames(self) -> Pixels:
        return stretch(self.source.frames, self.sampling.frames, self.sampling.size)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.pretrained, pick_device(self.device))
