// RUN: luminal-opt %s --split-input-file --verify-diagnostics --luminal-split-phases | FileCheck %s
// RUN: luminal-opt %s --split-input-file --verify-diagnostics --luminal-split-phases=memory-budget=0 \
// RUN:   | FileCheck %s --check-prefix=LEAN
// RUN: echo | not luminal-opt --luminal-split-phases=memory-budget=2 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: memory-budget must be from 0 to 1

// A deep matmul is saved. Its sine and the random bits are computed again.

// CHECK:      func.func @{{.*}}(%{{.*}} {luminal.slot = 0 : i64}, {{.*}}) -> ({{.*}} {luminal.slot = 3 : i64}, tensor<512x512xf32> {luminal.slot = 5 : i64})
// CHECK:        luminal.sum_reduce
// CHECK:      func.func
// CHECK-NOT:    luminal.sum_reduce
// CHECK-DAG:    luminal.sin
// CHECK-DAG:    luminal.random

// LEAN-NOT:   luminal.slot = 5
// LEAN:         luminal.sum_reduce
// LEAN:       func.func
// LEAN:         luminal.sum_reduce
!square = tensor<512x512xf32>
func.func @step(%x: !square, %seed: tensor<i64>, %g: !square {luminal.phase = 1})
    -> (!square, !square {luminal.phase = 1}) {
  %left = luminal.expand %x axes [0, 2] : !square -> tensor<512x512x512xf32>
  %right = luminal.expand %x axes [1, 2] : !square -> tensor<512x512x512xf32>
  %terms = luminal.mul %left, %right : tensor<512x512x512xf32>
  %y = luminal.sum_reduce %terms axes [2] : tensor<512x512x512xf32> -> !square
  %bits = luminal.random %seed : tensor<i64> -> tensor<512x512xi32>
  %noise = luminal.cast %bits : tensor<512x512xi32> -> !square
  %sine = luminal.sin %y : !square
  %result = luminal.mul %sine, %noise : !square
  %first = luminal.mul %g, %noise : !square
  %second = luminal.mul %g, %y : !square
  %third = luminal.mul %first, %sine : !square
  %gradient = luminal.add %second, %third : !square
  return %result, %gradient : !square, !square
}

// -----

func.func @too_early(%g: tensor<4xf32> {luminal.phase = 1}) -> tensor<4xf32> {
  // expected-error @below {{result 0 is due in phase 0, but needs an argument of phase 1}}
  %0 = luminal.sin %g : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @below {{argument 1 is donated before its phase}}
func.func @donated(%x: tensor<4xf32>, %g: tensor<4xf32> {luminal.phase = 1, luminal.donated_to = 0})
    -> tensor<4xf32> {
  %0 = luminal.sin %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
