"""Where a run's processes go: by the Trainer's options, or as `torchrun` or `srun` started them.

These functions set environment variables for Lightning to read, so they belong inside `isolated`.
"""

import logging
import os
import sys
from typing import Any

import torch
from pytorch_lightning.accelerators import CPUAccelerator, CUDAAccelerator
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.runs.strategy import GraphStrategy
from lightning_gdyn.runtime import slurm
from lightning_gdyn.runtime.devices import choose_device

log = logging.getLogger(__name__)

ALL_DEVICES = ("auto", -1, "-1")
DDP_NAMES = ("auto", "ddp", "ddp_find_unused_parameters_false", "ddp_find_unused_parameters_true")


def device_of(options: dict[str, Any]) -> torch.device:
    """The kind of device that the Trainer's options name."""
    accelerator = options.get("accelerator", "auto")
    return choose_device({CPUAccelerator: "cpu", CUDAAccelerator: "cuda"}.get(type(accelerator), accelerator))


def device_numbers(device: torch.device, devices: Any) -> list[int]:
    """The GPUs that Lightning's `devices` names, or a number for each process on the CPU."""
    if devices in ALL_DEVICES:
        return list(range(torch.cuda.device_count() if device.type == "cuda" else 1))
    try:
        if device.type == "cuda":
            return CUDAAccelerator.parse_devices(devices) or []
        return list(range(CPUAccelerator.parse_devices(devices)))
    except (MisconfigurationException, TypeError, ValueError) as error:
        reserve = ", or reserve them with --gpus-per-node" if device.type == "cuda" and slurm.job_id() else ""
        reason = " ".join(str(error).split()).rstrip(".")
        raise GdynError(f"Cannot use these devices ({reason}). Change --trainer.devices{reserve}.") from error


def placement(options: dict[str, Any], sampled: bool = False) -> dict[str, Any]:
    """The Trainer's `accelerator`, `devices`, `num_nodes` and `strategy` for these options, in this environment.

    A run on `sampled` neighbours takes Lightning's own DDP on several devices.
    """
    device, devices, machines = device_of(options), options.get("devices", 1), options.get("num_nodes", 1)
    in_notebook = hasattr(sys, "ps1") or sys.flags.interactive
    started, torchrun = 1, "TORCHELASTIC_RUN_ID" in os.environ
    if torchrun:
        started = int(os.environ["LOCAL_WORLD_SIZE"])
        machines = int(os.environ["WORLD_SIZE"]) // started
    elif slurm.job_id():
        tasks, started_on = slurm.tasks_and_machines()
        started = tasks // started_on
    if (devices in ALL_DEVICES and (started > 1 or in_notebook)) or (torchrun and devices in (1, "1")):
        devices = started
    numbers = device_numbers(device, devices)
    require(numbers, "devices must name at least one device.")
    if torchrun:
        require(len(numbers) == started, f"torchrun starts {started} here; drop --trainer.devices.")
    elif slurm.job_id():
        _join_tasks(len(numbers), machines)
    if "SLURM_NTASKS" in os.environ:
        # Lightning's documented switch. Otherwise it would count processes by the job's reservation, and load any
        # `hpc_ckpt_N.ckpt` that lies in the root folder.
        os.environ["SLURM_JOB_NAME"] = "interactive"
    strategy, several = options.get("strategy") or "auto", len(numbers) * machines > 1
    if not several and (type(strategy) is DDPStrategy or str(strategy).startswith("ddp")):
        strategy = "auto"  # One device has nothing to share.
    if several and sampled and strategy in DDP_NAMES:
        strategy = DDPStrategy(find_unused_parameters=strategy.endswith("true"))
    sharing = DDPStrategy if sampled else GraphStrategy
    require(
        strategy == "auto" or isinstance(strategy, sharing if several else GraphStrategy | SingleDeviceStrategy),
        f"Only {sharing.__name__} divides this work among devices; drop --trainer.strategy.",
    )
    if several:
        require(not in_notebook, "Several devices need a script or the gdyn command. In a notebook, use devices=1.")
        strategy = GraphStrategy() if strategy == "auto" else strategy
        if torch.distributed.is_initialized():  # An earlier run's processes live on, so Lightning must start no more.
            os.environ.setdefault("LOCAL_RANK", "0")
    devices = numbers if device.type == "cuda" else len(numbers)
    return {"accelerator": device.type, "devices": devices, "num_nodes": machines, "strategy": strategy}


def _join_tasks(devices: int, machines: int) -> None:
    """Make `srun`'s tasks the processes of one run. A machine's only task starts that machine's other processes."""
    tasks, started_on = slurm.tasks_and_machines()
    if tasks == 1:
        require(
            machines == 1 or "NODE_RANK" in os.environ,
            f"A run on {machines} machines needs a task on each. Start it with: srun --nodes {machines} gdyn ...",
        )
        return
    each, uneven = divmod(tasks, started_on)
    flags = f"--trainer.devices {each}" + f" --trainer.num_nodes {started_on}" * (started_on > 1)
    if devices * machines == 1:
        if slurm.number("SLURM_PROCID") == 0:
            log.warning(f"srun started {tasks} tasks, and each runs alone. To divide one run among them, add {flags}.")
        return
    require(not uneven, f"srun spread {tasks} tasks unevenly over {started_on} machines. Use --ntasks-per-node.")
    require(
        machines == started_on and each in (1, devices),
        f"srun started {tasks} tasks, and this run asks for {devices} devices on each of {machines} machines. "
        f"Use {flags}, or change the job.",
    )
    first = SLURMEnvironment.resolve_root_node_address(os.environ.get("SLURM_STEP_NODELIST", ""))
    os.environ.setdefault("MASTER_ADDR", first if machines > 1 else "127.0.0.1")
    port = 15_000 + (slurm.number("SLURM_JOB_ID") + 997 * slurm.number("SLURM_STEP_ID")) % 10_000
    os.environ.setdefault("MASTER_PORT", str(port))
    os.environ["NODE_RANK"] = str(slurm.number("SLURM_NODEID"))
    if each > 1:
        os.environ["LOCAL_RANK"] = str(slurm.number("SLURM_LOCALID"))
