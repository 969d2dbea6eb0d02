// Each rewrite that comes before the search runs alone.
// RUN: luminal-opt %s --luminal-normalize | FileCheck %s --check-prefix=NORMAL
// RUN: luminal-opt %s --luminal-gather-scales | FileCheck %s --check-prefix=SCALES
// RUN: luminal-opt %s --luminal-nest-reductions | FileCheck %s --check-prefix=NESTED

// NORMAL-LABEL: func.func @exact_scales(
// NORMAL: arith.constant dense<1.200000e+01>
// NORMAL: %[[Y:.*]] = luminal.mul %arg0,
// NORMAL-NEXT: return %[[Y]]
func.func @exact_scales(%x: tensor<8xf32>) -> tensor<8xf32> {
  %four = arith.constant dense<4.0> : tensor<8xf32>
  %three = arith.constant dense<3.0> : tensor<8xf32>
  %first = luminal.mul %x, %four : tensor<8xf32>
  %second = luminal.mul %first, %three : tensor<8xf32>
  return %second : tensor<8xf32>
}

// The maximum is taken before the scale, which joins the one in the exponent.
// SCALES-LABEL: func.func @softmax_sum(
// SCALES: luminal.max_reduce %arg0
// SCALES: arith.constant dense<7.500000e-01>

// NESTED-LABEL: func.func @softmax_sum(
// NESTED: %[[ROWS:.*]] = luminal.sum_reduce %{{.*}} axes [1]
// NESTED-NEXT: luminal.sum_reduce %[[ROWS]] axes [0]
!matrix = tensor<64x512xf32>
!rows = tensor<64xf32>
func.func @softmax_sum(%x: !matrix) -> tensor<f32> {
  %half = arith.constant dense<0.5> : !matrix
  %base = arith.constant dense<1.5> : !matrix
  %minus = arith.constant dense<-1.0> : !rows
  %s = luminal.mul %x, %half : !matrix
  %max = luminal.max_reduce %s axes [1] : !matrix -> !rows
  %shift = luminal.mul %max, %minus : !rows
  %shifts = luminal.expand %shift axes [0] : !rows -> !matrix
  %shifted = luminal.add %s, %shifts : !matrix
  %exponents = luminal.mul %shifted, %base : !matrix
  %powers = luminal.exp2 %exponents : !matrix
  %sum = luminal.sum_reduce %powers axes [0, 1] : !matrix -> tensor<f32>
  return %sum : tensor<f32>
}

// The batch is summed last, with the rows' sums.
// NESTED-LABEL: func.func @weighted_sum_of_a_batch(
// NESTED: %[[TERMS:.*]] = luminal.mul %{{.*}}, %{{.*}} : tensor<4x64x512xf32>
// NESTED-NEXT: %[[ROWS:.*]] = luminal.sum_reduce %[[TERMS]] axes [2]
// NESTED-NEXT: luminal.sum_reduce %[[ROWS]] axes [0, 1]
!batch = tensor<4x64x512xf32>
func.func @weighted_sum_of_a_batch(%x: !batch, %w: !matrix) -> tensor<f32> {
  %totals = luminal.sum_reduce %x axes [2] : !batch -> tensor<4x64xf32>
  %spread = luminal.expand %totals axes [0, 1] : tensor<4x64xf32> -> !batch
  %terms = luminal.add %x, %spread : !batch
  %square = luminal.sum_reduce %terms axes [0] : !batch -> !matrix
  %weighted = luminal.mul %square, %w : !matrix
  %sum = luminal.sum_reduce %weighted axes [0, 1] : !matrix -> tensor<f32>
  return %sum : tensor<f32>
}
