// RUN: luminal-opt %s --luminal-simplify-softmax | FileCheck %s

!rows = tensor<8xf32>
!square = tensor<8x16xf32>
!longer = tensor<8x17xf32>
!terms = tensor<8x16x4xf32>

// The scores meet their own maximum, and the sink only scales each row.
// CHECK-LABEL: func.func @sink
// CHECK-NOT:     8x17
// CHECK:         %[[S:.*]] = luminal.sum_reduce {{.*}} axes [2]
// CHECK-NOT:     8x17
// CHECK:         %[[M:.*]] = luminal.max_reduce %[[S]]
// CHECK-NOT:     8x17
// CHECK:         %[[NEGATED:.*]] = luminal.mul %[[M]],
// CHECK-NEXT:    %[[SPREAD:.*]] = luminal.expand %[[NEGATED]]
// CHECK-NEXT:    %[[D:.*]] = luminal.add %[[S]], %[[SPREAD]]
// CHECK-NEXT:    %[[E:.*]] = luminal.exp2 %[[D]]
// CHECK-NOT:     8x17
// CHECK:         luminal.sum_reduce %[[E]]
// CHECK-NOT:     8x17
// CHECK:         return
func.func @sink(%q: tensor<8x4xf32>, %k: tensor<16x4xf32>, %sink: tensor<8x1xf32>) -> !rows {
  %qs = luminal.expand %q axes [0, 2] : tensor<8x4xf32> -> !terms
  %ks = luminal.expand %k axes [1, 2] : tensor<16x4xf32> -> !terms
  %qk = luminal.mul %qs, %ks : !terms
  %s = luminal.sum_reduce %qk axes [2] : !terms -> !square
  %all = luminal.concat %s, %sink axis 1 : !square, tensor<8x1xf32> -> !longer
  %m = luminal.max_reduce %all axes [1] : !longer -> !rows
  %minus = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %m, %minus : !rows
  %shift = luminal.expand %negated axes [0] : !rows -> !longer
  %difference = luminal.add %all, %shift : !longer
  %powers = luminal.exp2 %difference : !longer
  %sum = luminal.sum_reduce %powers axes [1] : !longer -> !rows
  return %sum : !rows
}

// CHECK-LABEL: func.func @shifted_twice
// CHECK:         luminal.max_reduce
// CHECK-NOT:     luminal.max_reduce
// CHECK:         luminal.scatter {{.*}} {accumulate, luminal.in_order}
func.func @shifted_twice(%q: tensor<8x4xf32>, %k: tensor<16x4xf32>, %table: tensor<3xf32>,
                         %indices: tensor<8x16xi32>) -> tensor<3xf32> {
  %qs = luminal.expand %q axes [0, 2] : tensor<8x4xf32> -> !terms
  %ks = luminal.expand %k axes [1, 2] : tensor<16x4xf32> -> !terms
  %qk = luminal.mul %qs, %ks : !terms
  %s = luminal.sum_reduce %qk axes [2] : !terms -> !square
  %minus = arith.constant dense<-1.0> : !rows
  %m = luminal.max_reduce %s axes [1] : !square -> !rows
  %negated = luminal.mul %m, %minus : !rows
  %shift = luminal.expand %negated axes [0] : !rows -> !square
  %once = luminal.add %s, %shift : !square
  %m2 = luminal.max_reduce %once axes [1] : !square -> !rows
  %negated2 = luminal.mul %m2, %minus : !rows
  %shift2 = luminal.expand %negated2 axes [0] : !rows -> !square
  %twice = luminal.add %once, %shift2 : !square
  %powers = luminal.exp2 %twice : !square
  %sums = luminal.scatter %table, %indices, %powers axis 0 {accumulate}
      : tensor<3xf32>, tensor<8x16xi32>, !square -> tensor<3xf32>
  return %sums : tensor<3xf32>
}
