"""Which f32 products may use TF32. For CUDA, matmuls and convolutions each have a setting."""

from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo import symbolic_convert
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from luminal.pytorch.importer import TF32, example

_CONVOLUTIONS = (torch.ops.aten.convolution.default, torch.ops.aten.convolution_backward.default)


def _is_cudnns(node: Node) -> bool:
    return node.target in _CONVOLUTIONS and any(
        isinstance(t, torch.Tensor) and t.is_cuda and t.dtype == torch.float32
        for t in tree_leaves(example(node))
    )


def _guard_setting() -> None:
    """Dynamo compiles again when the matmuls' setting changes, but does not watch this one."""
    # A backward graph is compiled when Dynamo is no longer tracing.
    translator = getattr(symbolic_convert.tls, "current_tx", None)
    if translator is None:
        return
    cudnn = translator.import_source("torch.backends.cudnn")
    setting = AttrSource(AttrSource(cudnn, "conv"), "fp32_precision")
    install_guard(setting.make_guard(GuardBuilder.EQUALS_MATCH))


@dataclass(frozen=True)
class Precision:
    matmuls: bool
    convolutions: bool

    @staticmethod
    def of_pytorch() -> "Precision":
        matmuls = torch.backends.cuda.matmul.fp32_precision == "tf32"
        cudnn: Any = torch.backends.cudnn
        # Without cuDNN, a convolution is a matmul.
        return Precision(matmuls, cudnn.conv.fp32_precision == "tf32" if cudnn.enabled else matmuls)

    def apply(self, graph: Graph) -> bool:
        """Gives whether all products may use TF32. If only some may, it marks those."""
        convolutions = set(filter(_is_cudnns, graph.nodes))
        if convolutions:
            _guard_setting()
        if not convolutions or self.matmuls == self.convolutions:
            return self.matmuls
        for node in graph.nodes:
            node.meta[TF32] = self.convolutions if node in convolutions else self.matmuls
        return False
