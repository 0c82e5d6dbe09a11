"""A request becomes a reply, whatever goes wrong."""

from collections.abc import Callable

import torch

from ..errors import UsageError
from . import link
from .author import describe
from .reading import READING

Answer = tuple[link.Head, list[torch.Tensor]]


def reply_of(work: Callable[[], Answer]) -> Answer:
    try:
        reply, results = work()
    except BaseException as error:
        is_usage_error = isinstance(error, UsageError)
        reason = (str(error) if is_usage_error else describe(error)).encode(errors="replace").decode()
        failure = {"kind": "failed", "reason": reason, "is_usage_error": int(is_usage_error)}
        return failure | READING.take_news(), []
    return reply | {"kind": "done"} | READING.take_news(), results
