"""Making an edit: rewrite the instruction, demonstrate, transfer, and judge each try."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from motiontune.actions.demonstrations import demonstrate
from motiontune.actions.editor import Editor, has_learned
from motiontune.actions.rewriting import rewrite
from motiontune.actions.source_model import SourceModel
from motiontune.actions.transfer import Demonstrated, transfer
from motiontune.backbone.checkpoint import BUILTIN, Checkpoint, SamplingDefaults
from motiontune.backbone.pipeline import Pipeline
from motiontune.devices import pick_device, within_memory
from motiontune.errors import InputError
from motiontune.evaluation.gates.footage import footage_gates
from motiontune.evaluation.gates.sighting import Sighting
from motiontune.evaluation.gates.verdict import Gates
from motiontune.evaluation.gates.world import is_world, world_gates
from motiontune.perception.language import VisionLanguageModel
from motiontune.perception.readers import Reader, SmallReader
from motiontune.perception.tracks import Frames
from motiontune.progress import say
from motiontune.simulator.instructions import named_motion
from motiontune.simulator.motions import STRAIGHT
from motiontune.video import Video
from motiontune.video.arranging import stretch
from motiontune.workflows.edit_models import choose_rewriter, require_editing


@dataclass(frozen=True)
class Try:
    frames: Frames
    gates: Gates
    demonstration: Video | None
    prompt: str | None
    seed: int


@dataclass
class EditJob:
    checkpoint: Checkpoint
    sampling: SamplingDefaults
    source: Video
    instruction: str
    guidance: float | None
    device: str | None

    def best(
        self,
        weights: Path | None,
        demo: Video | None,
        prompt: str | None,
        seeds: Sequence[int],
        *,
        rewriter: str | Path | None,
        judge: str | Path | None,
    ) -> Try:
        """The best of one try for each seed, at the source's length and size."""
        if self.guidance is not None and not 0 <= self.guidance < float("inf"):
            raise InputError(f"guidance cannot be {self.guidance}: use 1 for none, or more.")
        with within_memory("Trim the source, or scale it down."):
            editor = None if weights is None else Editor.read(weights, self.checkpoint)
            if weights is not None and not has_learned(weights):
                say(f"{weights} has learned nothing yet. Run its train-editor command to go on.")
            reader = None if editor is None else editor.to(self._pipeline.device).open_reader()
            gates = self._judge(reader, judge, given=demo is not None)
            if editor is not None and demo is None:
                prompt = prompt or self._rewrite(rewriter)
            made = list(self._make(editor, reader, demo, prompt, seeds))
            tries = [
                Try(frames, gates(frames, shown), shown, prompt, seed)
                for seed, (frames, shown) in zip(seeds, made, strict=True)
            ]
        best = max(tries, key=lambda each: each.gates.merit)
        if len(tries) > 1:
            passing = sum(each.gates.passed for each in tries)
            say(f"{passing} of {len(tries)} tries passed every gate. Kept seed {best.seed}.")
        count, height, width = self.source.frames.shape[:3]
        frames = stretch(best.frames, count, (height, width))
        return Try(frames, best.gates, best.demonstration, prompt, best.seed)

    def _rewrite(self, name: str | Path | None) -> str:
        rewriter = choose_rewriter(name, self.checkpoint, self._pipeline.device)
        prompt = rewrite(self._frames, self.instruction, rewriter)
        if rewriter is not None:
            rewriter.free()
        elif (motion := named_motion(self.instruction)) is None:
            say("The instruction names no motion that the built-in model knows. Try --demo.")
        elif motion not in STRAIGHT and self._on_world and Sighting.of(self._frames).puck_count:
            say("In the world a puck pushes only in a straight line, so this edit will lose it.")
        say(f"Generating a demonstration of: {prompt}")
        return prompt

    def _make(
        self,
        editor: Editor | None,
        reader: Reader | None,
        demo: Video | None,
        prompt: str | None,
        seeds: Sequence[int],
    ) -> Iterator[tuple[Frames, Video | None]]:
        """For each seed, the edit at the model's size, and its demonstration."""
        pipeline, sampling = self._pipeline, self.sampling
        editing = require_editing(self.checkpoint)
        negative, instruction, wanted = pipeline.encode_texts(
            [
                sampling.negative_prompt,
                editing.edit_prefix + self.instruction,
                self.checkpoint.prompt(prompt or ""),
            ]
        )
        guidance = editing.guidance if self.guidance is None else self.guidance
        model = SourceModel(pipeline, negative, sampling.steps, guidance)
        for seed in seeds:
            shown, action = demo, None
            if prompt is not None:
                [frames] = demonstrate(pipeline, [wanted], negative, [seed], sampling)
                shown = Video(frames, self.source.fps * len(frames) / len(self.source.frames))
            if editor and reader and shown:
                action = Demonstrated(editor, reader, [shown.frames])
            yield transfer(model, self._frames[None], [instruction], [seed], action)[0], shown

    def _judge(
        self, reader: Reader | None, judge: str | Path | None, given: bool
    ) -> Callable[[Frames, Video | None], Gates]:
        """The gates of an edit and its demonstration. No target is known, so none is read."""
        source, motion = self._frames, named_motion(self.instruction)
        model = None
        if judge is not None and self._on_world:
            say("The world's gates are exact, so --judge is not used.")
        elif judge is not None:
            model = VisionLanguageModel(judge, self._pipeline.device).checked()

        def gates(output: Frames, shown: Video | None) -> Gates:
            reference = None if shown is None else shown.frames
            if not self._on_world:
                return footage_gates(
                    output,
                    source,
                    reference,
                    self.instruction,
                    reader=None if isinstance(reader, SmallReader) else reader,  # world only
                    judge=model,
                    device=self.device,
                )
            # A generated demonstration may itself be wrong, so the instruction outranks it.
            exact = partial(world_gates, output, source)
            return exact(motion=motion) if motion and not given else exact(reference=reference)

        return gates

    @cached_property
    def _on_world(self) -> bool:
        return self.checkpoint.name == BUILTIN and is_world(self._frames)

    @cached_property
    def _frames(self) -> Frames:
        return stretch(self.source.frames, self.sampling.frames, self.sampling.size)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.checkpoint, pick_device(self.device))
