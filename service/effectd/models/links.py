"""From raw scores, shaped [columns, …], to the outputs and the scale that a request asks for."""

import numpy as np

from effectd.arrays import Floats
from effectd.engines.activations import sigmoid, softmax
from effectd.errors import Code, EffectdError
from effectd.models.manifest import Link
from effectd.schemas.requests import Scale

CLIP = 1e-6
TWO_FROM_ONE: tuple[Link, ...] = ("binary", "complement", "mirror")


def output_count(link: Link, columns: int) -> int:
    """How many outputs a link makes of this many raw scores."""
    return 2 if link in TWO_FROM_ONE else columns


def can_follow(link: Link, columns: int) -> bool:
    """Whether a link can take this many raw scores."""
    return link not in TWO_FROM_ONE or columns == 1


def has_exact_scale(link: Link | None, scale: Scale) -> bool:
    """Whether the scale can be had from the value before the link, without clipping."""
    return (
        scale == "response" or link in ("sigmoid", "binary", "softmax", "normalized") or (link, scale) == ("exp", "log")
    )


@np.errstate(all="ignore")
def apply_link(raw: Floats, link: Link, outputs: tuple[int, ...] | None = None, scale: Scale = "response") -> Floats:
    """From raw scores, [columns, …], to these outputs on this scale, [outputs, …]. May overwrite `raw`."""
    count = output_count(link, len(raw))
    chosen = slice(None) if outputs in (None, tuple(range(count))) else list(outputs or ())
    if not has_exact_scale(link, scale):
        return _clipped(apply_link(raw, link, outputs), scale)
    if link in TWO_FROM_ONE:
        other = 1.0 if link == "complement" else 0.0
        raw = raw if outputs == (1,) else np.concatenate([other - raw, raw])[chosen]
        return _sigmoid(raw, scale) if link == "binary" else raw
    if link in ("softmax", "normalized"):
        return _softmax(raw if link == "softmax" else _sigmoid(raw, "log"), chosen, scale)
    if link == "sigmoid":
        return _sigmoid(raw[chosen], scale)
    return np.exp(raw[chosen]) if link == "exp" and scale == "response" else raw[chosen]


def _sigmoid(raw: Floats, scale: Scale) -> Floats:
    if scale == "logit":
        return raw
    return -np.logaddexp(0, -raw) if scale == "log" else sigmoid(raw)


def _softmax(raw: Floats, chosen: slice | list[int], scale: Scale) -> Floats:
    if scale == "logit":
        classes = np.arange(len(raw))[chosen]
        return np.stack([raw[k] - np.logaddexp.reduce(np.delete(raw, k, axis=0)) for k in classes])
    if scale == "log":
        raw -= raw.max(axis=0)
        return np.asarray(raw[chosen] - np.log(np.exp(raw).sum(axis=0)))
    return softmax(raw)[chosen]


def _clipped(response: Floats, scale: Scale) -> Floats:
    if scale == "log":
        return np.log(np.maximum(response, CLIP))
    if ((response < -1e-3) | (response > 1 + 1e-3)).any():
        raise EffectdError(
            Code.INVALID_PARAMETER,
            "`scale=logit` needs probabilities, but this model predicts values outside 0 to 1. Use `scale=response`.",
        )
    probability = np.clip(response, CLIP, 1 - CLIP)
    return np.log(probability / (1 - probability))
