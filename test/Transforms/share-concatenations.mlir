// RUN: luminal-opt %s --luminal-share-concatenations | FileCheck %s
// RUN: luminal-opt %s --luminal-search | FileCheck %s --check-prefix=KERNELS

// CHECK-LABEL: func.func @grows(
// CHECK: %[[S0:.*]] = luminal.pad %{{.*}} low [0, 0] high [0, 3]
// CHECK: %[[ALL:.*]] = luminal.iota axis 0 : tensor<12xi64>
// CHECK: luminal.slice %[[S0]] starts [0, 0] {{.*}} -> tensor<4x9xf32>
// CHECK: %[[AT:.*]] = luminal.slice %[[ALL]] starts [9] {{.*}} -> tensor<1xi64>
// CHECK: %[[S1:.*]] = luminal.scatter %[[S0]], %[[AT]],
// CHECK: luminal.slice %[[S1]] starts [0, 0] {{.*}} -> tensor<4x10xf32>
// CHECK-COUNT-2: luminal.scatter
// CHECK-NOT: luminal.concat

// The parts are written in place, without a tensor of indices.
// KERNELS-LABEL: func.func @grows(
// KERNELS-NOT: indices(
func.func @grows(%x: tensor<4x8xf32>, %a: tensor<4x1xf32>) -> tensor<4x12xf32> {
  %c1 = luminal.concat %x, %a axis 1 : tensor<4x8xf32>, tensor<4x1xf32> -> tensor<4x9xf32>
  %s1 = luminal.sum_reduce %c1 axes [1] : tensor<4x9xf32> -> tensor<4xf32>
  %b = luminal.reshape %s1 : tensor<4xf32> -> tensor<4x1xf32>
  %c2 = luminal.concat %x, %a, %b axis 1 : tensor<4x8xf32>, tensor<4x1xf32>, tensor<4x1xf32> -> tensor<4x10xf32>
  %s2 = luminal.sum_reduce %c2 axes [1] : tensor<4x10xf32> -> tensor<4xf32>
  %c = luminal.reshape %s2 : tensor<4xf32> -> tensor<4x1xf32>
  %c3 = luminal.concat %c2, %c axis 1 : tensor<4x10xf32>, tensor<4x1xf32> -> tensor<4x11xf32>
  %s3 = luminal.max_reduce %c3 axes [1] : tensor<4x11xf32> -> tensor<4xf32>
  %d = luminal.reshape %s3 : tensor<4xf32> -> tensor<4x1xf32>
  %c4 = luminal.concat %c3, %d axis 1 : tensor<4x11xf32>, tensor<4x1xf32> -> tensor<4x12xf32>
  return %c4 : tensor<4x12xf32>
}

// These parts wait for nothing, so one kernel can read them all.
// CHECK-LABEL: func.func @given_parts(
// CHECK-NOT: luminal.scatter
func.func @given_parts(%a: tensor<2xf32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<10xf32>) {
  %c1 = luminal.concat %a, %a axis 0 : tensor<2xf32>, tensor<2xf32> -> tensor<4xf32>
  %s1 = luminal.sum_reduce %c1 axes [0] : tensor<4xf32> -> tensor<f32>
  %c2 = luminal.concat %c1, %a axis 0 : tensor<4xf32>, tensor<2xf32> -> tensor<6xf32>
  %s2 = luminal.sum_reduce %c2 axes [0] : tensor<6xf32> -> tensor<f32>
  %c3 = luminal.concat %c2, %a axis 0 : tensor<6xf32>, tensor<2xf32> -> tensor<8xf32>
  %s3 = luminal.sum_reduce %c3 axes [0] : tensor<8xf32> -> tensor<f32>
  %c4 = luminal.concat %c3, %a axis 0 : tensor<8xf32>, tensor<2xf32> -> tensor<10xf32>
  return %s1, %s2, %s3, %c4 : tensor<f32>, tensor<f32>, tensor<f32>, tensor<10xf32>
}

// A buffer has one type, and these leave different sizes open.
// CHECK-LABEL: func.func @unlike_types(
// CHECK-NOT: luminal.scatter
func.func @unlike_types(%x: tensor<?x8xf32>, %a: tensor<?x1xf32>) -> tensor<4x12xf32> {
  %c1 = luminal.concat %x, %a axis 1 : tensor<?x8xf32>, tensor<?x1xf32> -> tensor<?x9xf32>
  %s1 = luminal.sum_reduce %c1 axes [1] : tensor<?x9xf32> -> tensor<?xf32>
  %b = luminal.reshape %s1 : tensor<?xf32> -> tensor<4x1xf32>
  %c2 = luminal.concat %c1, %b axis 1 : tensor<?x9xf32>, tensor<4x1xf32> -> tensor<4x10xf32>
  %s2 = luminal.sum_reduce %c2 axes [1] : tensor<4x10xf32> -> tensor<4xf32>
  %c = luminal.reshape %s2 : tensor<4xf32> -> tensor<4x1xf32>
  %c3 = luminal.concat %c2, %c axis 1 : tensor<4x10xf32>, tensor<4x1xf32> -> tensor<4x11xf32>
  %s3 = luminal.max_reduce %c3 axes [1] : tensor<4x11xf32> -> tensor<4xf32>
  %d = luminal.reshape %s3 : tensor<4xf32> -> tensor<4x1xf32>
  %c4 = luminal.concat %c3, %d axis 1 : tensor<4x11xf32>, tensor<4x1xf32> -> tensor<4x12xf32>
  return %c4 : tensor<4x12xf32>
}
