"""One node's share of the interpreter, or that of one device's model. The harness moves it in at the start of
each of its turns.
"""

import gc
import json
import os
import time
from typing import Any

import torch

from .. import line, link, process_group
from ..answering import Answer, reply_of
from ..node import StrategyNode
from ..reading import READING, Notes
from . import misfits, patches
from .chores import Chores
from .device_worker import DeviceWorker, free_cached_memory
from .generators import Generators
from .memory import OwnMemory
from .modules import OwnModules
from .printing import Printer

_environ: Any = os.environ
_FIRST_ENVIRONMENT = dict(_environ._data)

_occupant: "Resident | None" = None
_nodes: list["Resident"] = []  # without visitors, who only describe
_loaded_files: set[str] = set()
_strategys_notes = Notes()  # one for all nodes, so that each file is hashed once
# What a file has replaced in a library stays so after it has left. By whether that file was a model's.
_lasting_patches: dict[bool, str] = {}


class Resident:
    def __init__(self, desk: Any, device: str) -> None:
        def ask(head: link.Head) -> Answer:
            reply, pieces = desk.wait(json.dumps(head))
            return json.loads(reply), pieces

        wire = line.Wire(
            lambda head, tensors: desk.issue(json.dumps(head), tensors),
            ask,
            desk,
            torch.empty(0, device=device).device,  # now, or PyTorch would put off seeding it
            desk.device_generators(),
        )
        self._line = line.Line(wire)
        self._node = StrategyNode(OwnMemory)
        self._model: DeviceWorker | None = None  # in place of the node
        self._notes = _strategys_notes
        self._world = process_group.World()
        self._environment = dict(_FIRST_ENVIRONMENT)
        self._modules, self._generators, self._printer = OwnModules(), Generators(), Printer(desk.print)
        self._chores = Chores()

    def move_in(self) -> None:
        global _occupant
        if _occupant is not None:
            _occupant._move_out()
        _occupant, line.current, _environ._data = self, self._line, self._environment
        READING.notes = self._notes
        self._world.move_in()
        self._modules.move_in()
        self._generators.move_in()
        self._printer.move_in()
        self._chores.move_in()

    def _move_out(self) -> None:
        global _occupant
        self._modules.move_out()
        self._printer.move_out()
        self._chores.move_out()
        _occupant = None

    def answer(self, head: str, tensors: list[torch.Tensor]) -> tuple[str, list[torch.Tensor]]:
        reply, results = reply_of(lambda: self._answer_if_fit(json.loads(head), tensors))
        self._printer.finish_line()
        if misfits.first_deed is not None:
            reply["misfit"], misfits.first_deed = misfits.first_deed, None
        return json.dumps(reply), results

    def _answer_if_fit(self, request: link.Head, tensors: list[torch.Tensor]) -> Answer:
        kind, device = request["kind"], self._line.wire.device
        if kind == "load_task" or self._model is not None:
            return self._answer_as_model(request, tensors)
        runs_file = kind in ("describe", "load")
        if runs_file and True in _lasting_patches:
            misfits.refuse(
                f"would share an interpreter in which a model has replaced {_lasting_patches[True]}"
            )
        if kind == "load":
            _nodes.append(self)
        try:
            answer = self._node.answer(request, tensors)
        except Exception as error:
            if isinstance(error, BufferError):
                misfits.refuse(str(error))
            if runs_file and request["name"] in _loaded_files:
                misfits.refuse("cannot be loaded twice in one interpreter")
            # In a process of its own it would see no GPU.
            if "device" in str(error) and (device.type != "cpu" or torch.cuda.is_available()):
                misfits.refuse(f"does not work with tensors on {device} ({str(error).splitlines()[0]})")
            self._look_at_libraries()
            raise
        if runs_file:
            _loaded_files.add(request["name"])
        if self._is_time_to_look(kind, request.get("step")):
            began = time.thread_time_ns()
            self._look_at_libraries()
            answer[0]["uncharged_nanoseconds"] = time.thread_time_ns() - began
        return answer

    def _answer_as_model(self, request: link.Head, tensors: list[torch.Tensor]) -> Answer:
        if self._model is None:
            for patch in _lasting_patches.values():
                misfits.refuse(f"would share an interpreter in which {patch} has been replaced")
            self._model, self._line.is_models = DeviceWorker(), True
            self._notes = READING.notes = Notes()
        try:
            answer = self._model.answer(request, tensors)
        except Exception:
            self._look_at_libraries()
            raise
        if request["kind"] in ("load_task", "end_trial"):
            self._look_at_libraries()
        return answer

    def _look_at_libraries(self) -> None:
        self._modules.take_stock()
        if not self._line.is_models and (compiled := self._modules.compiled()):
            misfits.refuse(f"imports {compiled}, an extension module that is not installed")
        if patch := patches.first_patch(self._modules.modules):
            _lasting_patches[self._line.is_models] = patch
            misfits.refuse(f"replaces {patch}")

    def _is_time_to_look(self, kind: str, step: int | None) -> bool:
        """One node searches for patches, since that is slow: early, so that little is lost; before a
        checkpoint; and at the last step.
        """
        if _nodes[:1] != [self]:
            return kind == "describe"
        last = self._node.place["steps"] - 1
        return kind in ("load", "save_state") or (kind, step) in (
            ("zero_grad", 0),
            ("step", 0),
            ("step", last),
        )

    def close(self) -> None:
        """Lets the author's files close."""
        self._chores.run_exit_functions()
        if self in _nodes:
            _nodes.remove(self)
        if (module := (self._model or self._node).module) is not None:
            vars(module).clear()
        self._line.node = self._model = None
        del self._node
        if self._line.is_models:
            free_cached_memory(self._line.wire.device)
            torch.set_float32_matmul_precision("highest")  # the model's choice would hold on the CPU too
        elif not _nodes:
            gc.collect()
        self._move_out()
        misfits.first_deed = None
