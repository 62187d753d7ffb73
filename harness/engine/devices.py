"""What a device can run, and how arrays get there and back."""

import os
import shutil
import sysconfig
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

Download = Callable[[], list[Tensor]]


@cache
def has_kernels(device: torch.device) -> bool:
    """Whether the Triton kernels run here. Triton needs a C compiler and Python's headers, which slim images lack."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    recent = device.type == "cuda" and not torch.version.hip and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(recent and compiler and headers and find_spec("triton"))


def measure_free(gpu: torch.device) -> int:
    """Bytes, with those that torch holds but does not use."""
    return torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy on the device, made without waiting for the work that is queued there."""
    return torch.tensor(array).to(device, non_blocking=device.type == "cuda")


def plan_download(*tensors: Tensor) -> Download:
    """A function that copies the tensors to the CPU, without waiting for any work that is queued after now."""
    device = tensors[0].device
    ready = torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None

    def download() -> list[Tensor]:
        if ready is None:
            return [tensor.cpu() for tensor in tensors]
        ready.synchronize()
        with torch.cuda.stream(open_side_stream(device)):
            return [tensor.cpu() for tensor in tensors]

    return download


@cache
def open_side_stream(gpu: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(gpu, priority=-1)
