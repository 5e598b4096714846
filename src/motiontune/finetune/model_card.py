"""An export's provenance and its model card. Neither holds a caption or a path."""

import json
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent

from motiontune.files.marks import BLANK_MARK, fill_mark
from motiontune.progress import in_words
from motiontune.training.runs.folder import Run
from motiontune.training.runs.history import read_history
from motiontune.training.runs.record import RunRecord
from motiontune.training.stopping import FLOW_LOSS, MOTION_LOSS

_SETTINGS = ("preset", "rank", "lr", "batch_size", "seed")


def provenance(run: Run, step: int) -> dict[str, str]:
    """The metadata of an exported file. Its hashes identify the run, but reveal nothing of it."""
    record = run.record
    facts = {
        "format": "pt",
        "software": "motiontune",
        "step": step,
        **{name: record.settings.get(name) for name in _SETTINGS},
        "fps": f"{record.fps:.4g}",
        "clips": sum(not clip.heldout for clip in record.clips),
        "base_model": None if Path(record.model).is_absolute() else record.model,
        **{f"{name}_sha256": value for name, value in record.hashes.items()},
        "versions": ", ".join(f"{name} {number}" for name, number in record.versions.items()),
    }
    return {name: str(value) for name, value in facts.items() if value is not None}


def model_card(run: Run, header: Mapping[str, str], files: list[Path]) -> bytes:
    """A README for Hugging Face. Text that a user typed appears only in code blocks."""
    base = header.get("base_model", "").partition("@")[0]
    tags = ", ".join(["lora", *_tasks(run.record), "wan", "motiontune"])
    front = ["library_name: diffusers", f"tags: [{tags}]"]
    if "/" in base:
        front.append(f"base_model: {json.dumps(base)}")
    experts = ["", ", load_into_transformer_2=True"]
    loading = [
        f"pipeline.load_lora_weights({f.name!r}{x})" for f, x in zip(files, experts, strict=False)
    ]
    trigger = run.record.trigger
    parts = [
        "\n".join(["---", *front, "---"]),
        "# A motion LoRA for Wan",
        f"It learned from {learned_from(run.record)}. Play its videos at that rate.",
        f"{comfyui_steps(len(files))} In diffusers:",
        _code(loading),
        *(["Put its trigger word in the prompt:", _code([trigger])] if trigger else []),
        "## Evidence",
        _evidence(run, int(header["step"])),
        "## Provenance",
        _code([f"{name}: {value}" for name, value in header.items() if name != "format"]),
        "The licences of the base model and of the training clips apply to it.",
        f"<!-- {BLANK_MARK} -->\n",
    ]
    return fill_mark("\n\n".join(parts).encode(errors="replace"))


def learned_from(record: RunRecord) -> str:
    if record.usual_window is None:
        return f"clips at {record.fps:.4g} fps"
    return f"clips of about {in_words(*record.usual_window, record.fps)}"


def comfyui_steps(experts: int) -> str:
    steps = "In ComfyUI, put it in models/loras, and load it with LoraLoaderModelOnly at strength 1"
    if experts > 1:
        return f"{steps}: _high on the high-noise model, and _low on the other."
    return f"{steps}."


def _tasks(record: RunRecord) -> list[str]:
    """Hugging Face's names for what the run was trained to do."""
    from_image = record.settings.get("image_share") or 0
    shares = {"text-to-video": 1 - from_image, "image-to-video": from_image}
    return [task for task, share in shares.items() if share]


def _evidence(run: Run, step: int) -> str:
    lines = {line["step"]: line for line in read_history(run.folder)}
    before, after = lines.get(0, {}), lines.get(step, {})
    count = sum(clip.heldout for clip in run.record.clips)
    count = min(count, run.record.settings.get("evaluated_clips") or count)
    sentences = [
        f"{name} on held-out clips ({count}): {before[key]:.4f} before, and {after[key]:.4f} after."
        for name, key in (("Motion loss", MOTION_LOSS), ("Flow loss", FLOW_LOSS))
        if before.get(key) and key in after
    ]
    return " ".join(sentences) or "No held-out loss was measured at this step."


def _code(lines: list[str]) -> str:
    return indent("\n".join(lines), "    ")
