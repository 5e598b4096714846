"""The settings of `compare`, which are also the `[compare]` table of a study file."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from motiontune.backbone.sampling_settings import sampling_settings
from motiontune.backbone.wan.pretrained import Pretrained, SamplingDefaults
from motiontune.errors import InputError
from motiontune.evaluation.comparison.criteria import CYCLE_ERROR, LOSSES, criterion
from motiontune.evaluation.comparison.guards import WATCHED
from motiontune.evaluation.metrics.interface import Metric, Resources, SetMetric, VideoMetric
from motiontune.evaluation.metrics.registry import metrics, select
from motiontune.evaluation.prompts import MOST_PROMPTS
from motiontune.evaluation.scoring import require_clips
from motiontune.geometry import Size
from motiontune.settings import MAX_SEED, DeviceName, PathText, Settings, choose
from motiontune.training.runs.base_model import require_image_model, require_text_model

NO_FIRST_FRAME = "--from-image needs clips. Give --reference, and drop --prompts."

_Names = BeforeValidator(lambda v: [v] if type(v) is str else list(v) if type(v) is tuple else v)


class CompareSettings(Settings):
    prompts: PathText = None
    """A text file with a prompt on each line, or a suite: paper (5), motion (24) or builtin. By
    default the captions of the reference clips, or of a run's held-out clips."""
    reference: PathText = None
    """Real clips. With them, the question is whether a contender learned their motion. Against
    base and without --prompts, a run's held-out clips are the default."""
    metric: str | None = None
    """The metric that decides the verdict. By default klt_cycle_error or, with reference clips,
    heldout_motion_loss."""
    metrics: Annotated[list[str], _Names] = Field(["default"])
    """More metrics to score, besides the primary one and the guards. See `motiontune score`."""
    checkpoints: bool = False
    """Compare each checkpoint of the contending runs, and name the best."""
    side_effects: bool = True
    """Against base, also measure whether a contender copies its clips' look or changes other
    prompts. That takes up to 16 more videos from each side."""
    model: PathText = None
    """A Hugging Face name, a folder, a transformer's file, or builtin. By default the runs' own."""
    seed: int | None = Field(None, ge=0, le=MAX_SEED)
    """The sampling seed of the first prompt. By default the first run's training seed."""
    max_clips: int = Field(32, ge=1, le=MOST_PROMPTS)
    """Use at most this many reference clips."""
    from_image: bool | None = None
    """Start each video from its clip's first frame. It is the default for image-to-video runs."""
    frames: int | None = None
    """Frames of each video, 4n+1. By default as in training, or else the model's own."""
    size: str | None = None
    """HEIGHTxWIDTH. By default as in training, or else the model's own."""
    steps: int | None = None
    """Sampling steps. By default the model's own."""
    guidance: float | None = None
    """The strength of classifier-free guidance. By default the model's own."""
    negative_prompt: str | None = None
    """What guidance steers away from. By default the model's own."""
    low_guidance: float | None = None
    """The guidance for Wan 2.2 A14B's low-noise expert, if it should differ from --guidance."""
    weights: PathText = None
    """A folder with a sub-folder for each learned metric's model, instead of downloading."""
    vbench: PathText = None
    """The virtual or conda environment in which VBench is installed."""
    device: DeviceName = None

    def scored(self) -> list[Metric]:
        """What to score on each video: the metrics asked for, the primary and `WATCHED`."""
        names = [*self.metrics, *WATCHED]
        if self.metric is None:
            names.append(CYCLE_ERROR)
        elif self.metric not in LOSSES:
            each = [name for name, m in metrics().items() if not isinstance(m, SetMetric)]
            names.append(choose("primary metric", self.metric, [*LOSSES, *each]))
            if criterion(names[-1]).better is None:
                raise InputError(f"{self.metric} has no better direction. Name another --metric.")
        return select(names)

    def check_metrics(self, has_clips: bool) -> None:
        """Refuse now a metric that lacks its clips, its weights or its program."""
        scored = self.scored()
        distances = [metric.name for metric in scored if not isinstance(metric, VideoMetric)]
        require_clips([self.metric] if self.metric in LOSSES else distances, has_clips)
        for start in dict.fromkeys(metric.reader for metric in scored):
            start(self.resources)

    def check_start(self, pretrained: Pretrained, from_image: bool) -> None:
        """Refuse a model that cannot start from text, or from an image, as the comparison needs."""
        if not from_image:
            require_text_model(pretrained, "Give clips with --reference, and --from-image.")
            return
        require_image_model(pretrained)
        if self.prompts:
            raise InputError(NO_FIRST_FRAME)

    def sampling(
        self, pretrained: Pretrained, size: str | Size | None, frames: int | None
    ) -> SamplingDefaults:
        own = self.model_dump(include={"steps", "guidance", "low_guidance", "negative_prompt"})
        return sampling_settings(pretrained, size, frames=frames, **own)

    @property
    def resources(self) -> Resources:
        return Resources.given(self.weights, self.device, self.vbench)
