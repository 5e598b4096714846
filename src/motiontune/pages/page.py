"""Filling a template into one self-contained HTML file."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from motiontune.files.storage import write_text
from motiontune.progress import counted

_TEMPLATES = Path(__file__).parent / "templates"
_ENVIRONMENT = Environment(
    loader=FileSystemLoader(_TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals["counted"] = counted


def write_page(path: Path, template: str, media: str = "data:", **context: object) -> None:
    """Write `templates/<template>.html`, which extends `base.html`, to `path` in one piece.

    Every value is escaped. The page may run the player and `templates/<template>.js` and no other
    script. It may load only what it embeds, and videos from the sources that `media` names.
    """
    scripts = [_TEMPLATES / "player.js", *_TEMPLATES.glob(f"{template}.js")]
    script = "\n".join(file.read_text(encoding="utf-8") for file in scripts)
    fingerprint = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{fingerprint}'; style-src 'unsafe-inline'; "
        f"media-src {media}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    html = _ENVIRONMENT.get_template(f"{template}.html").render(
        policy=Markup(policy),
        style=Markup((_TEMPLATES / "style.css").read_text(encoding="utf-8")),
        script=Markup(script),
        **context,
    )
    write_text(path, html)
