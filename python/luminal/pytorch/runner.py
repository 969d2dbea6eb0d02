"""Compiles a pass's programs, and gives the function that AOTAutograd calls."""

import logging
import operator
from collections.abc import Sequence
from typing import Any

from torch.fx import GraphModule

from luminal.errors import Error
from luminal.pytorch.segment import Segment
from luminal.pytorch.steps import Pass, Planner, Settings
from luminal.pytorch.wrapper import Wrapper

log = logging.getLogger("luminal")


def refuse_uncovered(steps: Pass, settings: Settings) -> None:
    if steps.uncovered and not settings.may_fall_back:
        remedy = 'To leave it to PyTorch, pass options={"fallback": True}.'
        raise Error(f"{steps.uncovered[0]}\n{remedy}")


class Runner:
    """`inputs` and `outputs` are nodes, or the keys of ports."""

    def __init__(
        self, steps: Pass, inputs: Sequence[Any], outputs: Sequence[Any], settings: Settings
    ) -> None:
        # AOTAutograd then passes one list, which the callee may clear to free tensors early.
        self._boxed_call = True
        refuse_uncovered(steps, settings)
        for error in steps.uncovered:
            log.warning("%s\nIt runs in PyTorch instead.", error)
        self.segments = [step for step in steps.steps if isinstance(step, Segment)]
        wrapper = Wrapper(inputs, steps.constants)
        for step in steps.steps:
            if isinstance(step, Segment):
                step.compile(settings.build)
                wrapper.launch(step)
            elif callable(step):
                step(wrapper)
        self._function = wrapper.finish(outputs)

    # A method would add a Python frame to every call.
    __call__ = property(operator.attrgetter("_function"))


def compile_whole(traced: GraphModule, settings: Settings) -> Runner:
    graph = traced.graph
    graph.eliminate_dead_code()
    outputs: Any = graph.output_node().args[0]
    planner = Planner(traced, settings)
    steps = planner.add_pass(list(graph.nodes), outputs)
    refuse_uncovered(steps, settings)
    planner.finish()
    return Runner(steps, graph.find_nodes(op="placeholder"), outputs, settings)
