"""Values and comments, each as one line of YAML."""

import math
import re
from typing import Any

import yaml


def inline(value: Any) -> str:
    """A text is quoted unless it can be nothing else."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{inline(key)}: {inline(each)}' for key, each in value.items())}}}"
    quoted = isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w./-]*|\d+ GB", value)
    style = '"' if quoted else None
    return yaml.safe_dump([value], default_flow_style=True, width=math.inf, default_style=style).strip()[1:-1]


def comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
