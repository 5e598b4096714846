"""Whether `torchrun` started this process, which is known before torch has loaded."""

import os


def has_peers() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1
