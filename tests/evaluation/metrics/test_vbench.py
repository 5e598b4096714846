"""VBench needs a GPU and an environment of its own, so a command with its arguments, its result
file and its habit of exiting with 0 takes its place."""

import shutil
import sys

import pytest

from motiontune.errors import InputError
from motiontune.evaluation.metrics.interface import Resources
from motiontune.evaluation.scoring import score_files

COMMAND = """#!{python} -S
import argparse, json, os, pathlib, sys

parser = argparse.ArgumentParser()
parser.add_argument("command", choices=["evaluate"])
parser.add_argument("--mode", choices=["custom_input"], required=True)
for name in ("videos_path", "output_path", "dimension"):
    parser.add_argument("--" + name, required=True)
args = parser.parse_args()
assert os.get_exec_path()[0] == os.path.dirname(sys.argv[0])
if {broken}:
    print("RuntimeError: no GPUs found!")
    sys.exit(0)
rows = [
    dict(video_path=str(path), video_results=path.stat().st_size)
    for path in sorted(pathlib.Path(args.videos_path).glob("*.mp4"), reverse=True)
]
if args.dimension == "dynamic_degree":
    rows = [dict(row, video_results=True) for row in rows]
os.mkdir(args.output_path)
with open(args.output_path + "/results_2025-01-01-10:00:00_eval_results.json", "w") as file:
    json.dump({{args.dimension: [0, rows]}}, file)
"""


def environment(folder, broken=False):
    command = folder / "my env" / "bin" / "vbench"
    command.parent.mkdir(parents=True)
    command.write_text(COMMAND.format(python=sys.executable, broken=broken))
    command.chmod(0o755)
    return Resources(vbench=command.parents[1])


def test_each_video_gets_its_own_result_on_the_published_scale(clip_files, tmp_path, capsys):
    odd = shutil.copy(clip_files[2], tmp_path / 'a "b" $c.MP4')
    paths = [*clip_files[:2], odd]
    for path, values in score_files(
        paths, ["vbench"], resources=environment(tmp_path)
    ).videos.items():
        assert len(values) == 6
        assert values["vbench_subject_consistency"] == path.stat().st_size
        assert values["vbench_imaging_quality"] == path.stat().st_size / 100
        assert values["vbench_dynamic_degree"] == 1
    assert capsys.readouterr().err.count("non-commercial") == 2


def test_another_container_is_converted_and_a_result_is_cached(clip_files, tmp_path):
    paths, resources = [shutil.copy(clip_files[0], tmp_path / "a.mov")], environment(tmp_path)
    first = score_files(paths, ["vbench_aesthetic_quality"], resources=resources)
    assert first.videos[paths[0]]["vbench_aesthetic_quality"] > 0
    (resources.vbench / "bin" / "vbench").write_text("")
    assert score_files(paths, ["vbench_aesthetic_quality"], resources=resources) == first


def test_a_failed_evaluation_shows_what_vbench_printed(clip_files, tmp_path):
    with pytest.raises(InputError, match="no GPUs found"):
        score_files(clip_files[:1], ["vbench"], resources=environment(tmp_path, broken=True))


def test_the_environment_must_be_named_and_hold_the_command(clip_files, tmp_path):
    with pytest.raises(InputError, match="--vbench"):
        score_files(clip_files, ["vbench"])
    with pytest.raises(InputError, match="There is no command"):
        score_files(clip_files, ["vbench"], resources=Resources(vbench=tmp_path))
