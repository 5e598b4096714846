"""Copy clips in many ways with FFmpeg, and count the copies found and the false joins.

python recipes/copies.py FOLDER... --out COPIES

Every MP4 file in the folders must be a take of its own.
"""

import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import tyro
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from motiontune.data.scans import scan_sources
from motiontune.data.split.copies import find_copies
from motiontune.files.cache import Cache
from motiontune.video import scan_video

MARK = "drawtext=text=example.org:fontcolor=white:fontsize=h/14"
ORDINARY = {
    "re-encoded": "null -crf 35",
    "rescaled": "scale=160:160",
    "letterboxed": "pad=iw:ih*4/3:0:(oh-ih)/2",
    "regraded": "eq=contrast=1.2:brightness=0.05:gamma=1.2:saturation=1.4",
    "cropped": "crop=iw*0.9:ih*0.9",
    "mirrored": "hflip",
    "trimmed": "trim={quarter}:{most},setpts=PTS-STARTPTS",
    "24 fps": "fps=24",
    "watermarked": f"{MARK}:x=w-tw-8:y=h-th-8",
    "combined": "trim=0.3,setpts=PTS-STARTPTS,crop=iw*0.94:ih*0.94,hflip,eq=gamma=0.85,"
    "scale=256:-2 -crf 30",
}
"""A filter and the encoder's options, for each way that the thresholds were chosen on."""
OTHERS = {
    "MPEG-4": "scale=iw/2:-2 -c:v mpeg4 -q:v 12",
    "pillarboxed": "scale=-2:180,pad=iw*1.5:ih:(ow-iw)/2:0",
    "grey": "hue=s=0",
    "vintage": "scale=320:-2,curves=vintage",
    "cropped at a corner": "crop=iw*0.92:ih*0.92:0:0",
    "cropped at the sides": "crop=iw*0.85:ih",
    "second half": "trim={half},setpts=PTS-STARTPTS",
    "12 fps": "fps=12",
    "grainy": "scale=320:-2,noise=alls=15:allf=t,unsharp",
    "subtitled": f"{MARK}:box=1:boxcolor=black:x=(w-tw)/2:y=h*0.8",
    "reposted": f"trim=0.2,setpts=PTS-STARTPTS,fps=25,eq=contrast=1.1,{MARK}:x=8:y=8,scale=320:-2,"
    "pad=iw:iw:0:(oh-ih)/2 -crf 32",
}
"""Ways that played no part in choosing them."""


def copy(clip: Path, way: str, out: Path) -> Path:
    """Write one copy, unless an earlier call has."""
    path = out / way / f"{clip.parent.name}-{clip.stem}.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        seconds = scan_video(clip).times[-1] if "{" in (ORDINARY | OTHERS)[way] else 0
        recipe = (ORDINARY | OTHERS)[way].format(
            quarter=seconds / 4, half=seconds / 2, most=seconds * 0.9
        )
        filters, *options = recipe.split()
        filters += ",crop=trunc(iw/2)*2:trunc(ih/2)*2,setsar=1,format=yuv420p"
        command = ["ffmpeg", "-v", "error", "-i", clip, "-vf", filters, "-preset", "superfast"]
        subprocess.run([*command, *options, "-threads", "1", path], check=True)
    return path


def groups(paths: list[Path]) -> NDArray[np.int32]:
    """The number of each file's group of copies."""
    scans = [source.scan for source in scan_sources(paths, Cache()).values()]
    pairs = np.array(find_copies([scan.fingerprint(range(scan.frames)) for scan in scans]), int)
    graph = coo_array((np.ones(len(pairs)), pairs.reshape(-1, 2).T), (len(paths), len(paths)))
    return connected_components(graph, directed=False)[1]


def score(clips: list[Path], ways: list[str], out: Path) -> dict[str, int]:
    """Search the clips and their copies together, as one folder."""
    copies = [copy(clip, way, out) for way in ways for clip in clips]
    found = groups(clips + copies).reshape(-1, len(clips))
    takes = Counter(group for column in found.T for group in set(column))
    return {
        "copies": len(copies),
        "found": int((found[1:] == found[0]).sum()),
        "false joins": sum(count - 1 for count in takes.values()),
    }


def main(folders: tyro.conf.Positional[list[Path]], out: Path) -> None:
    """Score each way alone, where no other copy can lead to the original, and then all at once."""
    clips = sorted(path for folder in folders for path in folder.rglob("*.mp4"))
    for name, ways in (("ordinary", ORDINARY), ("other", OTHERS)):
        for way in ways:
            print(f"{way:>24}", score(clips, [way], out))
        print(f"{'all ' + name + ' ways':>24}", score(clips, list(ways), out))


if __name__ == "__main__":
    tyro.cli(main)
