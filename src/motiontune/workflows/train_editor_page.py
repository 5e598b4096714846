"""The page of a trained editor."""

from collections.abc import Sequence
from pathlib import Path

from motiontune.actions.editor import Editor
from motiontune.actions.material import Material
from motiontune.actions.source_model import SourceModel
from motiontune.actions.transfer import Demonstrated, transfer
from motiontune.data.pairs import EditPair
from motiontune.evaluation.pages.run import RunPage, VideoRow, write_run_page
from motiontune.training.history import Record
from motiontune.training.run import PAGE
from motiontune.video import Video
from motiontune.workflows.train_editor_settings import ResolvedEditorSettings

_RISING = "Behaviour supervision does not train the flow loss, so the held-out loss rises under it."


def write_editor_page(
    folder: Path,
    settings: ResolvedEditorSettings,
    editor: Editor,
    model: SourceModel,
    material: Material,
    pairs: Sequence[EditPair],
    records: Sequence[Record],
) -> None:
    """With an edit of each of `pairs` beside its target."""

    def row(pair: EditPair) -> VideoRow:
        source, demonstration = pair.source.read(), (pair.demo or pair.target).read()
        action = Demonstrated(editor, material.reader, [demonstration])
        [edited] = transfer(model, source[None], material.scenes([pair]).instructions, [0], action)
        clips = {"source": source, "demonstration": demonstration, "edit": edited}
        if pair.demo:
            clips["target"] = pair.target.read()
        return VideoRow(pair.instruction, {k: Video(v, pair.source.fps) for k, v in clips.items()})

    flow_steps, behaviour_steps = settings.phases
    page = RunPage(
        title=folder.resolve().name,
        headline="An editor that takes its action from a demonstration",
        detail="Each edit should show the source's subjects doing what the demonstration does.",
        step=flow_steps + behaviour_steps,
        steps=flow_steps + behaviour_steps,
        facts={
            "Model": Path(settings.model).name.partition("@")[0],
            "Preset": settings.preset,
            "Steps": f"{flow_steps} of flow matching, {behaviour_steps} of behaviour supervision",
            "Adapters": f"rank {settings.rank}, down to σ = {editor.design.gate:g}",
            "Reader": settings.reader,
        },
        notes=[_RISING] * bool(behaviour_steps),
        metrics=records,
        rows=[row(pair) for pair in pairs],
    )
    write_run_page(folder / PAGE, page)
