"""Which files on this machine are a model's, so that no command replaces one."""

from pathlib import Path

from motiontune.backbone.wan import experts
from motiontune.backbone.wan.pretrained import BUILTIN, PARTS, builtin_model
from motiontune.backbone.wan.single_file import split_model


def model_files(name: str) -> list[Path]:
    """The files of the model whose `Pretrained.name` this is. Nothing is opened or downloaded."""
    file, pipeline = split_model(name)
    files = [file, *experts.paired_paths(file)] if file else []
    if folder := pipeline and _folder(pipeline):
        parts = {*PARTS, *experts.PARTS, "editor"}
        files += [path for part in parts for path in (folder / part).glob("*")]
    return files


def _folder(pipeline: str) -> Path | None:
    if pipeline == BUILTIN:
        return builtin_model()
    if Path(pipeline).is_absolute():
        return Path(pipeline)

    from huggingface_hub import try_to_load_from_cache

    repository, _, commit = pipeline.partition("@")
    config = try_to_load_from_cache(repository, "vae/config.json", revision=commit or None)
    return Path(config).parents[1] if isinstance(config, str) else None
