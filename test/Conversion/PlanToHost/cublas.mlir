// RUN: luminal-opt %s --luminal-to-gpu="use-cublas keep-plan" | FileCheck %s --check-prefix=PLAN
// RUN: luminal-opt %s --luminal-to-gpu=use-cublas | FileCheck %s
// RUN: sed 's/@main/@luminalCallCublas/' %s | not luminal-opt --luminal-to-gpu=use-cublas 2>&1 | FileCheck %s --check-prefix=NAME

// Row-major y = x wᵀ is column-major yᵀ = w xᵀ, where w's buffer holds wᵀ.
// PLAN: func.func @main(%[[X:.*]]: memref<5x7xf16>, %[[W:.*]]: memref<3x7xf16>)
// PLAN: luminal_plan.cublas batch(%c1) m(%c3) n(%c5) k(%c7)
// PLAN-SAME: a(%[[W]][%c0, %c7, %c0] transposed : memref<3x7xf16>) b(%[[X]][%c0, %c7, %c0] : memref<5x7xf16>)
// PLAN-SAME: c(%{{.*}}[%c0, %c3, %c0] : memref<5x3xf16>) scratch(%{{.*}} : memref<4194304xi8>)

// CHECK: func.func private @luminalCallCublas(i64, i64, i64, i64, i64, !llvm.ptr, !llvm.ptr, i32, i32, i32, i32, i32) -> i32
// CHECK: call @luminalCallCublas({{.*}}, %c4194304_i64, %{{.*}}, %{{.*}}, %c2_i32, %c2_i32, %c1_i32, %c0_i32, %c0_i32)
// CHECK: cf.assert %{{.*}}, "a call of cuBLASLt failed"

// NAME: error: a function of the runtime has this name
func.func @main(%x: tensor<5x7xf16>, %w: tensor<3x7xf16>) -> tensor<5x3xf16> {
  %a = luminal.expand %x axes [0, 2] : tensor<5x7xf16> -> tensor<5x3x7xf16>
  %b = luminal.expand %w axes [1, 2] : tensor<3x7xf16> -> tensor<5x3x7xf16>
  %p = luminal.mul %a, %b : tensor<5x3x7xf16>
  %y = luminal.sum_reduce %p axes [2] : tensor<5x3x7xf16> -> tensor<5x3xf16>
  return %y : tensor<5x3xf16>
}
