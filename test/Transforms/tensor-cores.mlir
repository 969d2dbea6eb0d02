// --luminal-tensor-cores replaces a sum that is planned as a matmul by an mma. Each further run
// changes one word of this file.
// RUN: luminal-opt %s --luminal-tensor-cores | FileCheck %s --check-prefix=NARROW -DTYPE=f16
// RUN: sed "s/xf16/xbf16/; s/mma.f16/mma.bf16/" %s | luminal-opt --luminal-tensor-cores | \
// RUN:   FileCheck %s --check-prefix=NARROW -DTYPE=bf16

// The operand with the fragments' rows comes first, whichever factor it was.
// RUN: sed 's/mul %%left, %%right/mul %%right, %%left/' %s | luminal-opt --luminal-tensor-cores | \
// RUN:   FileCheck %s --check-prefix=NARROW -DTYPE=f16

// An instruction for TF32 takes the factors after they are widened.
// RUN: sed s/mma.f16/mma.tf32/ %s | luminal-opt --luminal-tensor-cores | FileCheck %s --check-prefix=TF32

// The pass decides nothing: without a plan the sum stays, and a plan that cannot work is an error.
// RUN: sed '/^ *{luminal_tile.matmul/d' %s | luminal-opt --luminal-tensor-cores | FileCheck %s --check-prefix=KEPT
// RUN: sed 's/d1:1, d1:2/d1:0, d1:1/' %s | not luminal-opt --luminal-tensor-cores 2>&1 | FileCheck %s --check-prefix=LAYOUT
// RUN: sed s/mma.f16/wgmma.f64/ %s | not luminal-opt 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: sed 's/mma.f16/mma.f16, rhs = <read = in_place>/' %s | not luminal-opt --luminal-tensor-cores 2>&1 | \
// RUN:   FileCheck %s --check-prefix=WAY

// LAYOUT: needs a schedule that lays its result out as fragments
// UNKNOWN: expected one of wgmma.
// WAY: has an operand that does not come from where

// NARROW: %[[A:.*]] = luminal_tile.load
// NARROW-NEXT: %[[B:.*]] = luminal_tile.load
// NARROW-NEXT: %[[ZEROS:.*]] = arith.constant dense<0.0
// NARROW-NEXT: %[[SUM:.*]] = luminal_tile.mma #matmul{{[0-9]*}} %[[A]], %[[B]] into %[[ZEROS]] : tensor<16x32x[[TYPE]],
// NARROW-NEXT: luminal_tile.store %[[SUM]],

// TF32: %[[A:.*]] = luminal.cast
// TF32: %[[B:.*]] = luminal.cast
// TF32: luminal_tile.mma #matmul{{[0-9]*}} %[[A]], %[[B]] into %{{.*}} : tensor<16x32xf32,

// KEPT: %[[TERMS:.*]] = luminal.mul
// KEPT: luminal_tile.reduce {{[a-z]+}} %[[TERMS]]

!a_buffer = tensor<16x32xf16>
!a = tensor<16x32xf16, #luminal_tile.axes<[d0, d2]>>
!a_wide = tensor<16x32xf32, #luminal_tile.axes<[d0, d2]>>
!b_buffer = tensor<16x32xf16>
!b = tensor<16x32xf16, #luminal_tile.axes<[d1, d2]>>
!b_wide = tensor<16x32xf32, #luminal_tile.axes<[d1, d2]>>
!terms = tensor<16x16x32xf32, #luminal_tile.axes<[d0, d1, d2]>>
!c_buffer = tensor<16x16xf32>
!c = tensor<16x16xf32, #luminal_tile.axes<[d0, d1]>>

func.func @main(%x: !a_buffer, %y: !b_buffer, %z: !c_buffer) -> !c_buffer {
  %result = luminal_tile.kernel tiled ins(%x, %y : !a_buffer, !b_buffer) outs(%z : !c_buffer)
      extents affine_map<() -> (16, 16, 32)>
      schedule #luminal_tile.schedule<[grid 16 threads [_, _, d0:0, d0:1, d0:2],
                                       grid 16 threads [d1:1, d1:2], loop 32] warps 1 stages 1> {
  ^bb0(%as: !a_buffer, %bs: !b_buffer, %out: !c_buffer):
    %zero = arith.constant 0 : i32
    %a = luminal_tile.load %as at affine_map<(d0, d1, d2) -> (d0 * 32 + d2)> tiles(%zero, %zero)
        : !a_buffer -> !a
    %b = luminal_tile.load %bs at affine_map<(d0, d1, d2) -> (d1 * 32 + d2)> tiles(%zero, %zero)
        : !b_buffer -> !b
    %a_wide = luminal.cast %a : !a -> !a_wide
    %b_wide = luminal.cast %b : !b -> !b_wide
    %left = luminal.expand %a_wide axes [0, 2] : !a_wide -> !terms
    %right = luminal.expand %b_wide axes [1, 2] : !b_wide -> !terms
    %terms = luminal.mul %left, %right : !terms
    %zeros = arith.constant dense<0.0> : !c
    %sum = luminal_tile.reduce sum %terms into %zeros
        {luminal_tile.matmul = #luminal_tile.matmul<instruction = mma.f16>}
        : !terms -> !c
    luminal_tile.store %sum, %out at affine_map<(d0, d1, d2) -> (d0 * 16 + d1)> tiles(%zero, %zero)
        : !c, !c_buffer
  }
  return %result : !c_buffer
}
