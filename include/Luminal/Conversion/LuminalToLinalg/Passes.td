#ifndef LUMINAL_CONVERSION_LUMINALTOLINALG_PASSES_TD
#define LUMINAL_CONVERSION_LUMINALTOLINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLuminalToLinalg : Pass<"convert-luminal-to-linalg"> {
  let summary = "Lower luminal ops to linalg on tensors, for the CPU reference";
  let description = [{
    Each value worth storing becomes one `linalg.generic`, whose body computes an element from
    stored tensors through all the views and pointwise ops between them. So a broadcast product is
    never stored: it is computed inside the loop that sums it. Float sums accumulate in f64, and
    f16 and bf16 arithmetic is done, and kept, in f32.

    A sum of products of two factors becomes a `linalg.generic` with reduction loops, which reads
    them through their views. A prefix sum is read from a table of running totals. A check becomes a
    `cf.assert` of its message alone.

    Run `--luminal-prepare` first, since this pass takes run-time sizes on trust.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect", "::mlir::cf::ControlFlowDialect"
  ];
}

#endif // LUMINAL_CONVERSION_LUMINALTOLINALG_PASSES_TD
