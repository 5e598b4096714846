"""A vision-language model that answers a question about videos."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError

from motiontune.devices import pick_device, release_memory, within_memory, working_dtype
from motiontune.errors import InputError
from motiontune.files.downloads import download_faults, is_hub_name
from motiontune.video.arranging import stretch
from motiontune.video.display import Pixels

DEFAULT_MODEL = "Qwen/Qwen3-VL-8B-Instruct"

_LONGEST_SIDE = 448
_REMEDY = "Give the name or folder of an image-text-to-text model, saved as safetensors."


class VisionLanguageModel:
    """Any image-text-to-text model of transformers, by its Hugging Face name or from a folder.

    It is loaded at the first question. It sees `frames` evenly spaced frames of each video, as
    pictures in order, which every such model can take.
    """

    def __init__(
        self,
        name_or_folder: str | Path = DEFAULT_MODEL,
        device: torch.device | None = None,
        *,
        frames: int = 8,
    ) -> None:
        self.name, self.device, self.frames = str(name_or_folder), device or pick_device(), frames
        self._processor: Any = None
        self._model: Any = None

    def checked(self) -> Self:
        """Load everything but the weights, so that a wrong name is refused before any long work."""
        if self._processor is None:
            self._processor = self._load_processor()
        return self

    def ask(self, question: str, videos: Sequence[Pixels], *, most_tokens: int = 160) -> str:
        """The greedy answer. The question may speak of "video 1", "video 2" and so on."""
        content: list[dict[str, str]] = []
        pictures: list[Pixels] = []
        for number, video in enumerate(videos, 1):
            shown = self._pictures(video)
            pictures += list(shown)
            content.append({"type": "text", "text": f"Frames of video {number}, in order:"})
            content += [{"type": "image"}] * len(shown)
        # Otherwise a user's "<image>" or "<|im_end|>" would be read as a control token.
        content.append({"type": "text", "text": re.sub(r"<(?=[^\s<>]+>)", "< ", question)})
        self.checked()
        with within_memory(f"Use a smaller vision-language model than {self.name}."):
            if self._model is None:
                self._model = self._load_model()
            processor, model = self._processor, self._model
            turn = [{"role": "user", "content": content}]
            text = processor.apply_chat_template(turn, add_generation_prompt=True)
            inputs = processor(text=text, images=pictures or None, return_tensors="pt")
            inputs = inputs.to(self.device, model.dtype)
            tokens = model.generate(**inputs, do_sample=False, max_new_tokens=most_tokens)
        answer = tokens[0, inputs["input_ids"].shape[1] :]
        return processor.decode(answer, skip_special_tokens=True).strip()

    def free(self) -> None:
        """Give its memory back. The next question loads it again."""
        if self._model is not None:
            self._model = None
            release_memory(self.device)

    def _pictures(self, video: Pixels) -> Pixels:
        count, height, width = video.shape[:3]
        scale = min(1, _LONGEST_SIDE / max(height, width))
        size = max(1, round(height * scale)), max(1, round(width * scale))
        return stretch(video, min(self.frames, count), size)

    @cached_property
    def _location(self) -> str:
        path = Path(self.name).expanduser()
        if path.is_dir():
            return str(path)
        if not is_hub_name(self.name):
            raise InputError(f"There is no folder {self.name}. {_REMEDY}")
        return self.name

    def _load_processor(self) -> Any:
        from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig, AutoProcessor

        with self._loading():
            config = AutoConfig.from_pretrained(self._location, trust_remote_code=False)
            if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                raise ValueError(f"it is a {config.model_type} model.")
            return AutoProcessor.from_pretrained(
                self._location, trust_remote_code=False, do_image_splitting=False
            )

    def _load_model(self) -> Any:
        from transformers import AutoModelForImageTextToText

        with self._loading():
            model, report = AutoModelForImageTextToText.from_pretrained(
                self._location,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=working_dtype(self.device),
                output_loading_info=True,
            )
            if report["missing_keys"]:
                raise ValueError(f"it lacks {min(report['missing_keys'])}.")
        return model.to(self.device).eval()

    @contextmanager
    def _loading(self) -> Iterator[None]:
        faults: tuple[type[Exception], ...] = (ImportError, SafetensorError, *download_faults())
        try:
            with within_memory(f"Use a smaller vision-language model than {self.name}."):
                yield
        except faults as error:
            raise InputError(
                f"Cannot load the vision-language model {self.name}: "
                f"{(str(error).strip() or repr(error)).splitlines()[0]} {_REMEDY} "
                "Most need `pip install 'motiontune[vlm]'`."
            ) from error
