"""A vision-language model that answers a question about videos."""

import gc
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import SafetensorError

from motiontune.devices import pick_device, within_memory, working_dtype
from motiontune.errors import InputError
from motiontune.perception.tracks import Frames

DEFAULT_MODEL = "Qwen/Qwen3-VL-8B-Instruct"

_LONGEST_SIDE = 448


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

    def ask(self, question: str, videos: Sequence[Frames], *, most_tokens: int = 160) -> str:
        """The greedy answer. The question may speak of "video 1", "video 2" and so on."""
        content: list[dict[str, str]] = []
        pictures = []
        for number, video in enumerate(videos, 1):
            shown = self._pictures(video)
            pictures += shown
            content.append({"type": "text", "text": f"Frames of video {number}, in order:"})
            content += [{"type": "image"}] * len(shown)
        # Otherwise a user's "<image>" or "<|im_end|>" would be read as a control token.
        content.append({"type": "text", "text": re.sub(r"<(?=[^\s<>]+>)", "< ", question)})
        with within_memory(f"Use a smaller vision-language model than {self.name}."):
            processor, model = self._loaded
            turn = [{"role": "user", "content": content}]
            text = processor.apply_chat_template(turn, add_generation_prompt=True)
            inputs = processor(text=text, images=pictures or None, return_tensors="pt")
            inputs = inputs.to(self.device, model.dtype)
            tokens = model.generate(**inputs, do_sample=False, max_new_tokens=most_tokens)
        answer = tokens[0, inputs["input_ids"].shape[1] :]
        return processor.decode(answer, skip_special_tokens=True).strip()

    def free(self) -> None:
        """Give its memory back. The next question loads it again."""
        if vars(self).pop("_loaded", None) and self.device.type != "cpu":
            gc.collect()
            torch.get_device_module(self.device).empty_cache()

    def _pictures(self, video: Frames) -> list[np.ndarray]:
        picks = np.linspace(0, len(video) - 1, min(self.frames, len(video))).round().astype(int)
        height, width = video.shape[1:3]
        scale = min(1, _LONGEST_SIDE / max(height, width))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return [cv2.resize(video[pick], size, interpolation=cv2.INTER_AREA) for pick in picks]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        fault = f"Cannot load the vision-language model {self.name}"
        remedy = "Give the name or folder of an image-text-to-text model, saved as safetensors."
        try:
            # First, so that a missing package is known before gigabytes are downloaded.
            processor = AutoProcessor.from_pretrained(
                self.name, trust_remote_code=False, do_image_splitting=False
            )
            model, report = AutoModelForImageTextToText.from_pretrained(
                self.name,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=working_dtype(self.device),
                output_loading_info=True,
            )
        except (ImportError, OSError, ValueError, RuntimeError, SafetensorError) as error:
            if isinstance(error, ImportError) or "torchvision" in str(error).lower():
                raise InputError(
                    f"{fault} without torchvision and its other packages. "
                    "Run `pip install motiontune[vlm]`."
                ) from error
            raise InputError(f"{fault}: {str(error).strip().splitlines()[0]} {remedy}") from error
        if report["missing_keys"]:
            raise InputError(f"{fault}: it lacks {min(report['missing_keys'])}. {remedy}")
        return processor, model.to(self.device).eval()
