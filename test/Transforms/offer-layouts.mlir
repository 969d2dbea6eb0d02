// RUN: luminal-opt %s --luminal-offer-layouts | FileCheck %s

!terms = tensor<2x32x14x16x3xf16>

// The channels are summed and come first, so the search is offered a copy that has them last.
// CHECK-LABEL: func.func @channels_first(
// CHECK: %[[LAST:.*]] = luminal.permute %arg0 axes [0, 2, 1] {luminal.relaid}
// CHECK: %[[BACK:.*]] = luminal.permute %[[LAST]] axes [0, 2, 1] :
// CHECK: luminal.window %[[BACK]]
func.func @channels_first(%x: tensor<2x16x16xf16>, %w: tensor<32x16x3xf16>) -> tensor<2x32x14xf16> {
  %windows = luminal.window %x axis 2 step 1 : tensor<2x16x16xf16> -> tensor<2x16x14x3xf16>
  %turned = luminal.permute %windows axes [0, 2, 1, 3] : tensor<2x16x14x3xf16> -> tensor<2x14x16x3xf16>
  %left = luminal.expand %turned axes [0, 2, 3, 4] : tensor<2x14x16x3xf16> -> !terms
  %right = luminal.expand %w axes [1, 3, 4] : tensor<32x16x3xf16> -> !terms
  %terms = luminal.mul %left, %right : !terms
  %y = luminal.sum_reduce %terms axes [3, 4] : !terms -> tensor<2x32x14xf16>
  return %y : tensor<2x32x14xf16>
}

// Without a matmul, no layout is worth a copy.
// CHECK-LABEL: func.func @pool(
// CHECK-NOT: luminal.relaid
func.func @pool(%x: tensor<2x16x16xf16>) -> tensor<2x16x14xf16> {
  %windows = luminal.window %x axis 2 step 1 : tensor<2x16x16xf16> -> tensor<2x16x14x3xf16>
  %y = luminal.max_reduce %windows axes [3] : tensor<2x16x14x3xf16> -> tensor<2x16x14xf16>
  return %y : tensor<2x16x14xf16>
}

// The image's other users read the result that has its channels last.
// CHECK-LABEL: @returned_channels_last
// CHECK:         %[[RELAID:.*]] = luminal.permute {{.*}} {luminal.relaid}
// CHECK:         %[[BACK:.*]] = luminal.permute %[[RELAID]] axes [0, 3, 1, 2]
// CHECK:         %[[ROOT:.*]] = luminal.sqrt %[[BACK]]
// CHECK:         return %[[RELAID]], %[[ROOT]]
func.func @returned_channels_last(%x: tensor<2x8x5x5xf32>) -> (tensor<2x5x5x8xf32>, tensor<2x8x5x5xf32>) {
  %image = luminal.sin %x : tensor<2x8x5x5xf32>
  %last = luminal.permute %image axes [0, 2, 3, 1] : tensor<2x8x5x5xf32> -> tensor<2x5x5x8xf32>
  %root = luminal.sqrt %image : tensor<2x8x5x5xf32>
  return %last, %root : tensor<2x5x5x8xf32>, tensor<2x8x5x5xf32>
}

// CHECK-LABEL: @rows_read_across
// CHECK:         luminal.permute {{.*}} axes [1, 0] {luminal.relaid}
func.func @rows_read_across(%table: tensor<8x4xf32>, %ids: tensor<64xi32>) -> tensor<4x64xf32> {
  %rows = luminal.gather %table, %ids axis 0 : tensor<8x4xf32>, tensor<64xi32> -> tensor<64x4xf32>
  %across = luminal.permute %rows axes [1, 0] : tensor<64x4xf32> -> tensor<4x64xf32>
  %root = luminal.sqrt %across : tensor<4x64xf32>
  return %root : tensor<4x64xf32>
}
