"""Making an edit: rewrite the instruction, demonstrate, transfer, and judge each try."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.pretrained import BUILTIN, SamplingDefaults
from motiontune.editing.adapter import source_context
from motiontune.editing.editor import Editor, has_learned
from motiontune.editing.models import require_editing
from motiontune.editing.rewriting import choose_rewriter, rewrite
from motiontune.editing.transfer import transfer
from motiontune.evaluation.gates.footage import footage_gates
from motiontune.evaluation.gates.verdict import Gates
from motiontune.evaluation.gates.world import in_world, world_gates
from motiontune.perception.language import VisionLanguageModel
from motiontune.progress import say
from motiontune.simulator.instructions import named_motion
from motiontune.training.memory.duration import sampling_seconds, say_if_long
from motiontune.video import Video
from motiontune.video.arranging import stretch
from motiontune.video.display import Pixels
from motiontune.workflows.edit.caveats import OFF_WORLD, demonstration_caveats, instruction_caveats
from motiontune.workflows.edit.results import Edit


@dataclass(frozen=True)
class EditRequest:
    """The arguments of `edit` that have these names, with the videos read."""

    source: Video
    instruction: str
    demo: Video | None
    prompt: str | None
    guidance: float | None
    rewriter: str | Path | None
    judge: str | Path | None


class EditJob:
    def __init__(
        self,
        pipeline: Pipeline,
        sampling: SamplingDefaults,
        request: EditRequest,
        weights: Path | None,
    ) -> None:
        """Open the editor in `weights`, its reader and the judge, any of which may be refused.

        Without `weights`, the frozen model edits alone.
        """
        self._pipeline, self._sampling, self._request = pipeline, sampling, request
        self._editing = require_editing(pipeline.pretrained)
        self._guidance = self._editing.guidance if request.guidance is None else request.guidance
        self._frames = stretch(request.source.frames, sampling.frames, sampling.size)
        self._on_world = in_world(pipeline.pretrained.name, self._frames)
        self._generates_demo = weights is not None and request.demo is None
        self._uses_template = self._generates_demo and not (request.prompt or request.rewriter)
        self._editor = self._load_editor(weights) if weights else None
        self._reader = self._editor.open_reader() if self._editor else None
        self._judge = self._open_judge()

    def best(self, seeds: Sequence[int]) -> Edit:
        """The best of one try for each seed, at the source's length and size."""
        source, caveats = self._request.source, list(self._caveats())
        for caveat in caveats:
            say(caveat)
        say_if_long(len(seeds) * self._seconds_per_try(), self._pipeline.device)
        prompt = (self._request.prompt or self._rewrite()) if self._generates_demo else None
        # All tries are sampled before the judge is loaded, so that it takes none of their memory.
        tries = list(self._sample(prompt, seeds))
        judged = [self._gates(frames, demo) for frames, demo in tries]

        kept = max(range(len(seeds)), key=lambda index: judged[index].merit)
        if len(seeds) > 1:
            passing = sum(gates.passed for gates in judged)
            say(f"{passing} of {len(seeds)} tries passed every gate. Kept seed {seeds[kept]}.")
        if judged[kept].failed and self._editor and not caveats:
            say("A gate failed. More --tries may help, or a --demo that is framed like the source.")
        (frames, demo), (count, height, width) = tries[kept], source.frames.shape[:3]
        frames = stretch(frames, count, (height, width))
        return Edit(frames, source.fps, judged[kept], demo, prompt, seeds[kept])

    def _caveats(self) -> Iterable[str]:
        request = self._request
        if not self._on_world:
            return [OFF_WORLD.format("source")] if self._pipeline.pretrained.name == BUILTIN else []
        if request.demo:
            demo = stretch(request.demo.frames, self._sampling.frames, self._sampling.size)
            return demonstration_caveats(self._frames, request.instruction, demo)
        return instruction_caveats(self._frames, request.instruction) if self._uses_template else ()

    def _seconds_per_try(self) -> float:
        pretrained, device = self._pipeline.pretrained, self._pipeline.device
        for_edit = self._sampling.with_guidance(self._guidance)
        seconds = sampling_seconds(pretrained, for_edit, device, streams=2)
        if self._generates_demo:
            seconds += sampling_seconds(pretrained, self._sampling, device)
        return seconds

    def _rewrite(self) -> str:
        pipeline = self._pipeline
        rewriter = choose_rewriter(self._request.rewriter, pipeline.pretrained, pipeline.device)
        prompt = rewrite(self._frames, self._request.instruction, rewriter)
        if rewriter is not None:
            rewriter.free()
        say(f"Generating a demonstration of: {prompt}")
        return prompt

    def _sample(
        self, prompt: str | None, seeds: Sequence[int]
    ) -> Iterator[tuple[Pixels, Video | None]]:
        """For each seed, the edit at the model's size, and its demonstration."""
        pipeline, sampling, source = self._pipeline, self._sampling, self._request.source
        for_edit = sampling.with_guidance(self._guidance)
        for_demo = sampling.with_guidance(self._editing.demonstration_guidance or sampling.guidance)
        negative, instruction, demo_text = pipeline.encode_texts(
            [
                sampling.negative_prompt,
                self._editing.edit_prefix + self._request.instruction,
                pipeline.pretrained.prompt(prompt or ""),
            ]
        )
        vae = pipeline.load_vae()
        frozen = Conditions([instruction], negative, sources=[encode(vae, self._frames[None])])
        if self._editor:
            contexts = source_context(vae, self._frames, pipeline.pretrained.geometry.patch)[None]
        for seed in seeds:
            demo, conditions = self._request.demo, frozen
            if prompt is not None:
                [frames] = pipeline.generate([demo_text], negative, [seed], for_demo)
                demo = Video(frames, source.fps * len(frames) / len(source.frames))
            if self._editor and self._reader and demo:
                conditions = self._editor.steer(frozen, contexts, self._reader(demo.frames[None]))
            yield transfer(pipeline, conditions, [seed], for_edit)[0], demo

    def _gates(self, output: Pixels, demo: Video | None) -> Gates:
        """Judge an edit against the source, the instruction and the demonstration."""
        request, source, reference = self._request, self._frames, demo.frames if demo else None
        if not self._on_world:
            return footage_gates(
                output,
                source,
                reference,
                request.instruction,
                reader=self._reader,
                judge=self._judge,
                device=str(self._pipeline.device),
            )
        # A generated demonstration may be wrong, so the motion that the instruction names is used
        # instead. If it names none, the template's demonstration is arbitrary, and is ignored too.
        motion = named_motion(request.instruction)
        if not request.demo and (motion or self._uses_template):
            return world_gates(output, source, motion=motion)
        return world_gates(output, source, reference=reference)

    def _load_editor(self, weights: Path) -> Editor:
        editor = Editor.read(weights, self._pipeline.pretrained)
        if not has_learned(weights):
            say(f"{weights} has learned nothing yet. Run its train-editor command to go on.")
        return editor.to(self._pipeline.device)

    def _open_judge(self) -> VisionLanguageModel | None:
        if self._request.judge is None:
            return None
        if self._on_world:
            say(
                "Videos of the built-in model's world are measured exactly, so --judge is not used."
            )
            return None
        return VisionLanguageModel(self._request.judge, self._pipeline.device).checked()
