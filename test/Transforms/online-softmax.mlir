// A sum of G * exp2(k * (x - max(x))) needs no pass of its own for the maximum: it uses the maximum
// so far, and is repaired whenever that moves.
// RUN: luminal-opt %s --luminal-online-softmax --split-input-file | FileCheck %s

// CHECK-LABEL: func.func @softmax_total(
// CHECK: luminal_tile.kernel {{.*}}rules = ["online-sum"]
// CHECK: %[[X:.*]] = luminal_tile.load
// CHECK: %[[MAX:.*]] = luminal.max_reduce %[[X]]
// CHECK: %[[ANY_KEPT:.*]] = luminal.less_than %{{.*}}, %[[MAX]]
// CHECK: %[[PREVIOUS:.*]], %[[CURRENT:.*]] = luminal_tile.running_max %[[X]]

// While the maximum is -inf, 0 stands in for it, so that a masked first tile adds 0 and not NaN.
// CHECK: %[[MASKED:.*]] = luminal.less_than %[[CURRENT]],
// CHECK: %[[NEGATED:.*]] = luminal.mul %[[CURRENT]],
// CHECK: %[[OFFSET:.*]] = luminal.select %[[MASKED]], %{{.*}}, %[[NEGATED]]
// CHECK: %[[OFFSETS:.*]] = luminal.expand %[[OFFSET]]
// CHECK: %[[SHIFTED:.*]] = luminal.add %[[X]], %[[OFFSETS]]
// CHECK: %[[WEIGHTS:.*]] = luminal.exp2 %[[SHIFTED]]

// The repair is exp2(previous - current), which is at most 1.
// CHECK: %[[STEP:.*]] = luminal.add %[[PREVIOUS]], %[[OFFSET]]
// CHECK: %[[REPAIR:.*]] = luminal.exp2 %[[STEP]]
// CHECK: %[[TOTAL:.*]] = luminal_tile.fold %[[WEIGHTS]] rescale %[[REPAIR]]

// A row that is -inf to its end is NaN, as the graph says.
// CHECK: %[[NAN:.*]] = arith.constant dense<0x7FC00000>
// CHECK: %[[NANS:.*]] = luminal.expand %[[NAN]]
// CHECK: %[[RESULT:.*]] = luminal.select %[[ANY_KEPT]], %[[TOTAL]], %[[NANS]]
// CHECK: luminal_tile.store %[[RESULT]],
!matrix = tensor<8192x256xf32>
!rows = tensor<8192xf32>
func.func @softmax_total(%x: !matrix) -> !rows {
  %max = luminal.max_reduce %x axes [1] : !matrix -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0] : !rows -> !matrix
  %shifted = luminal.add %x, %offsets : !matrix
  %weights = luminal.exp2 %shifted : !matrix
  %total = luminal.sum_reduce %weights axes [1] : !matrix -> !rows
  return %total : !rows
}

// -----

// The repair is derived, not looked up: a square of weights needs exp2(2 * (previous - current)).
// CHECK-LABEL: func.func @squared_weights(
// CHECK: %[[PREVIOUS:.*]], %{{.*}} = luminal_tile.running_max
// CHECK: %[[STEP:.*]] = luminal.add %[[PREVIOUS]],
// CHECK: %[[TWO:.*]] = arith.constant dense<2.0
// CHECK: %[[TWOS:.*]] = luminal.expand %[[TWO]]
// CHECK: %[[DOUBLED:.*]] = luminal.mul %[[STEP]], %[[TWOS]]
// CHECK: %[[REPAIR:.*]] = luminal.exp2 %[[DOUBLED]]
// CHECK: luminal_tile.fold %{{.*}} rescale %[[REPAIR]]
!matrix = tensor<8192x256xf32>
!rows = tensor<8192xf32>
func.func @squared_weights(%x: !matrix) -> !rows {
  %max = luminal.max_reduce %x axes [1] : !matrix -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0] : !rows -> !matrix
  %shifted = luminal.add %x, %offsets : !matrix
  %weights = luminal.exp2 %shifted : !matrix
  %squares = luminal.mul %weights, %weights : !matrix
  %total = luminal.sum_reduce %squares axes [1] : !matrix -> !rows
  return %total : !rows
}

// -----

// No factor repairs sin(x - max(x)).
// CHECK-LABEL: func.func @inseparable(
// CHECK-NOT: luminal_tile.fold
// CHECK: luminal.sum_reduce
// CHECK-NOT: luminal_tile.fold
// CHECK: return
!matrix = tensor<8192x256xf32>
!rows = tensor<8192xf32>
func.func @inseparable(%x: !matrix) -> !rows {
  %max = luminal.max_reduce %x axes [1] : !matrix -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0] : !rows -> !matrix
  %shifted = luminal.add %x, %offsets : !matrix
  %waves = luminal.sin %shifted : !matrix
  %total = luminal.sum_reduce %waves axes [1] : !matrix -> !rows
  return %total : !rows
}

// -----

// y may exceed the maximum of x so far by any amount, so a term could overflow on the way.
// CHECK-LABEL: func.func @another_maximum(
// CHECK-NOT: luminal_tile.fold
// CHECK: luminal.sum_reduce
// CHECK-NOT: luminal_tile.fold
// CHECK: return
!matrix = tensor<8192x256xf32>
!rows = tensor<8192xf32>
func.func @another_maximum(%x: !matrix, %y: !matrix) -> !rows {
  %max = luminal.max_reduce %x axes [1] : !matrix -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0] : !rows -> !matrix
  %shifted = luminal.add %y, %offsets : !matrix
  %weights = luminal.exp2 %shifted : !matrix
  %total = luminal.sum_reduce %weights axes [1] : !matrix -> !rows
  return %total : !rows
}

// -----

// These weights are rounded for more than a sum, so they must be rounded at their final size.
// CHECK-LABEL: func.func @rounded_weights(
// CHECK-NOT: luminal_tile.fold
// CHECK: luminal.sum_reduce
// CHECK-NOT: luminal_tile.fold
// CHECK: return
!matrix = tensor<8192x256xf32>
!rows = tensor<8192xf32>
func.func @rounded_weights(%x: !matrix) -> !rows {
  %max = luminal.max_reduce %x axes [1] : !matrix -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0] : !rows -> !matrix
  %shifted = luminal.add %x, %offsets : !matrix
  %weights = luminal.exp2 %shifted : !matrix
  %narrow = luminal.cast %weights : !matrix -> tensor<8192x256xf16>
  %rounded = luminal.cast %narrow : tensor<8192x256xf16> -> !matrix
  %roots = luminal.sqrt %rounded : !matrix
  %total = luminal.sum_reduce %roots axes [1] : !matrix -> !rows
  return %total : !rows
}
