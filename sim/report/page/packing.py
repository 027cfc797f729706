"""Figures as the page carries them."""

import json
import zlib
from base64 import b64encode
from typing import Any

import numpy as np


def packed(value: object) -> str:
    """Deflated JSON in base 64, which is small, holds no markup, and is parsed only when it is wanted."""
    return b64encode(
        zlib.compress(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())
    ).decode()


def finite(values: Any) -> list[Any]:
    """As JSON can hold them."""
    numbers = np.asarray(values, float)
    return list(np.where(np.isfinite(numbers), numbers, None).tolist())  # type: ignore[call-overload]


def rounded(values: Any, digits: int = 5) -> list[Any]:
    """To so many significant figures and every whole digit. Fixed decimals would turn a small figure into 0."""
    with np.errstate(all="ignore"):
        scale = 10 ** np.nan_to_num(digits - 1 - np.floor(np.log10(np.abs(values))), posinf=0).clip(0, 20)
        return finite(np.round(values * scale) / scale)
