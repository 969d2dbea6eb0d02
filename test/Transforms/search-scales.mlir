// Numbers that scale one value are gathered, so that each element is multiplied once.
// RUN: luminal-opt %s --luminal-online-softmax --split-input-file | FileCheck %s

// The maximum is taken of x itself. It may be of any size, so it is subtracted before the scaling.
// CHECK-LABEL: func.func @any_size(
// CHECK: %[[X:.*]] = luminal_tile.load
// CHECK: luminal_tile.running_max %[[X]]
// CHECK: %[[SHIFTED:.*]] = luminal.add %[[X]],
// CHECK: %[[SCALE:.*]] = arith.constant dense<4.5{{0*}}e+00>
// CHECK: %[[SCALES:.*]] = luminal.expand %[[SCALE]]
// CHECK: %[[EXPONENT:.*]] = luminal.mul %[[SHIFTED]], %[[SCALES]]
// CHECK: luminal.exp2 %[[EXPONENT]]
!matrix = tensor<8192x256xf32>
!rows = tensor<8192xf32>
func.func @any_size(%x: !matrix) -> !rows {
  %a = arith.constant dense<3.0> : !matrix
  %b = arith.constant dense<-1.25> : !matrix
  %k = arith.constant dense<1.5> : !matrix
  %scaled = luminal.mul %x, %a : !matrix
  %s = luminal.add %scaled, %b : !matrix
  %max = luminal.max_reduce %s axes [1] : !matrix -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0] : !rows -> !matrix
  %shifted = luminal.add %s, %offsets : !matrix
  %exponent = luminal.mul %shifted, %k : !matrix
  %weights = luminal.exp2 %exponent : !matrix
  %total = luminal.sum_reduce %weights axes [1] : !matrix -> !rows
  return %total : !rows
}

// -----

// A sine is small, so its product may go unrounded into the subtraction. The maximum's is rounded.
// CHECK-LABEL: func.func @small(
// CHECK: %[[X:.*]] = luminal.sin
// CHECK-DAG: %{{.*}}, %[[CURRENT:.*]] = luminal_tile.running_max %[[X]]
// CHECK-DAG: luminal.mul %[[CURRENT]], %{{.*}} {luminal_tile.unfused}
// CHECK-DAG: %[[SCALED:.*]] = luminal.mul %[[X]], %{{[^ ]*}} :
// CHECK: %[[EXPONENT:.*]] = luminal.add %[[SCALED]],
// CHECK: luminal.exp2 %[[EXPONENT]]
!matrix = tensor<8192x256xf32>
!rows = tensor<8192xf32>
func.func @small(%angle: !matrix) -> !rows {
  %a = arith.constant dense<3.0> : !matrix
  %x = luminal.sin %angle : !matrix
  %s = luminal.mul %x, %a : !matrix
  %max = luminal.max_reduce %s axes [1] : !matrix -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0] : !rows -> !matrix
  %shifted = luminal.add %s, %offsets : !matrix
  %weights = luminal.exp2 %shifted : !matrix
  %total = luminal.sum_reduce %weights axes [1] : !matrix -> !rows
  return %total : !rows
}

// -----

// Two scales of a sum merge though their product rounds. Those of an argument do not.
// CHECK-LABEL: func.func @of_a_sum(
// CHECK: luminal.sum_reduce
// CHECK: arith.constant dense<0.0300000{{[0-9]*}}>
// CHECK-COUNT-1: luminal.mul
// CHECK-NOT: luminal.mul
// CHECK-LABEL: func.func @of_an_argument(
// CHECK-COUNT-2: luminal.mul
!rows = tensor<8192xf32>
func.func @of_a_sum(%x: tensor<8192x256xf32>) -> !rows {
  %a = arith.constant dense<0.1> : !rows
  %b = arith.constant dense<0.3> : !rows
  %total = luminal.sum_reduce %x axes [1] : tensor<8192x256xf32> -> !rows
  %once = luminal.mul %total, %a : !rows
  %twice = luminal.mul %once, %b : !rows
  return %twice : !rows
}
func.func @of_an_argument(%x: !rows) -> !rows {
  %a = arith.constant dense<0.1> : !rows
  %b = arith.constant dense<0.3> : !rows
  %once = luminal.mul %x, %a : !rows
  %twice = luminal.mul %once, %b : !rows
  return %twice : !rows
}
