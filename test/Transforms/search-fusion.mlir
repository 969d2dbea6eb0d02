// What --luminal-search puts into one kernel. Inside it there are no views: a load's map gives the
// offset in its buffer, and then conditions that must not be negative.
// RUN: luminal-opt %s --luminal-search --mlir-print-local-scope --split-input-file | \
// RUN:   FileCheck %s --implicit-check-not=luminal_tile.kernel --implicit-check-not=tensor.empty

// A pointwise chain is one kernel, and axes that nothing tells apart are one axis.
// CHECK: module attributes {luminal.chip = "sm_80", luminal.multiprocessors = 108
// CHECK-LABEL: func.func @chain(
// CHECK: %[[EMPTY:.*]] = tensor.empty() : tensor<512x1024xf32>
// CHECK: %[[RESULT:.*]] = luminal_tile.kernel graph ins(%arg0, %arg1 : {{.*}}) outs(%[[EMPTY]] :
// CHECK-SAME: extents affine_map<() -> (524288)>
// CHECK: ^bb0(%[[XS:[a-z0-9_]+]]: {{[^%]*}}%[[YS:[a-z0-9_]+]]: {{[^%]*}}%[[OUT:[a-z0-9_]+]]:
// CHECK-DAG: %[[X:.*]] = luminal_tile.load %[[XS]] at affine_map<(d0) -> (d0)>
// CHECK-DAG: %[[Y:.*]] = luminal_tile.load %[[YS]] at affine_map<(d0) -> (d0)>
// CHECK-DAG: %[[POWER:.*]] = luminal.exp2 %[[X]]
// CHECK: %[[SUM:.*]] = luminal.add %[[POWER]], %[[Y]]
// CHECK: %[[SQUARE:.*]] = luminal.mul %[[SUM]], %[[SUM]]
// CHECK: luminal_tile.store %[[SQUARE]], %[[OUT]] at affine_map<(d0) -> (d0)>
// CHECK: return %[[RESULT]]
!matrix = tensor<512x1024xf32>
func.func @chain(%x: !matrix, %y: !matrix) -> !matrix {
  %power = luminal.exp2 %x : !matrix
  %sum = luminal.add %power, %y : !matrix
  %square = luminal.mul %sum, %sum : !matrix
  return %square : !matrix
}

// -----

// Results that read the same data share a kernel, which reads it once.
// CHECK-LABEL: func.func @several_results(
// CHECK-COUNT-2: tensor.empty
// CHECK: %[[RESULTS:.*]]:2 = luminal_tile.kernel
// CHECK: %[[X:.*]] = luminal_tile.load
// CHECK-NOT: luminal_tile.load
// CHECK-DAG: %[[SUM:.*]] = luminal.sum_reduce %[[X]] axes [1]
// CHECK-DAG: %[[MAX:.*]] = luminal.max_reduce %[[X]] axes [1]
// CHECK-DAG: luminal_tile.store %[[SUM]],
// CHECK-DAG: luminal_tile.store %[[MAX]],
// CHECK: return %[[RESULTS]]#0, %[[RESULTS]]#1
!rows = tensor<8192xf32>
func.func @several_results(%x: tensor<8192x1024xf32>) -> (!rows, !rows) {
  %sum = luminal.sum_reduce %x axes [1] : tensor<8192x1024xf32> -> !rows
  %max = luminal.max_reduce %x axes [1] : tensor<8192x1024xf32> -> !rows
  return %sum, %max : !rows, !rows
}

// -----

// A chain of views is one map. Result [d0, d1] is x[99 - d1, 4 + 2 * d0].
// CHECK-LABEL: func.func @views(
// CHECK: tensor.empty
// CHECK: luminal_tile.kernel
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[X:.*]] = luminal_tile.load %{{.*}} at affine_map<(d0, d1) -> (d0 * 2 - d1 * 64 + 6340)>
// CHECK-NEXT: luminal_tile.store %[[X]], %{{.*}} at affine_map<(d0, d1) -> (d0 * 100 + d1)>
func.func @views(%x: tensor<100x64xf32>) -> tensor<30x100xf32> {
  %part = luminal.slice %x starts [99, 4] steps [-1, 2] : tensor<100x64xf32> -> tensor<100x30xf32>
  %turned = luminal.permute %part axes [1, 0] : tensor<100x30xf32> -> tensor<30x100xf32>
  return %turned : tensor<30x100xf32>
}

// -----

// A reshape splits an axis before it resorts to division.
// CHECK-LABEL: func.func @merge_heads(
// CHECK: tensor.empty
// CHECK: luminal_tile.kernel {{.*}} extents affine_map<() -> (100, 8, 64)>
// CHECK: luminal_tile.load %{{.*}} at affine_map<(d0, d1, d2) -> (d0 * 64 + d1 * 6400 + d2)>
func.func @merge_heads(%x: tensor<8x100x64xf32>) -> tensor<100x512xf32> {
  %turned = luminal.permute %x axes [1, 0, 2] : tensor<8x100x64xf32> -> tensor<100x8x64xf32>
  %merged = luminal.reshape %turned : tensor<100x8x64xf32> -> tensor<100x512xf32>
  %root = luminal.sqrt %merged : tensor<100x512xf32>
  return %root : tensor<100x512xf32>
}

// -----

// A reshape of a buffer is the same buffer, and needs no kernel.
// CHECK-LABEL: func.func @reshape_alone(
// CHECK-NEXT: %[[FLAT:.*]] = luminal.reshape %arg0
// CHECK-NEXT: return %[[FLAT]]
func.func @reshape_alone(%x: tensor<8x64xf32>) -> tensor<512xf32> {
  %flat = luminal.reshape %x : tensor<8x64xf32> -> tensor<512xf32>
  return %flat : tensor<512xf32>
}

// -----

// A pad stays a select at its own place, since exp2 of the load's zero is not the fill.
// CHECK-LABEL: func.func @pad(
// CHECK: tensor.empty
// CHECK: luminal_tile.kernel
// CHECK-DAG: %[[INSIDE:.*]] = luminal_tile.holds affine_map<(d0) -> (d0 - 3, -d0 + 102)>
// CHECK-DAG: %[[X:.*]] = luminal_tile.load %{{.*}} at affine_map<(d0) -> (d0 - 3, d0 - 3, -d0 + 102)>
// CHECK-DAG: %[[POWER:.*]] = luminal.exp2 %[[X]]
// CHECK: luminal.select %[[INSIDE]], %[[POWER]],
func.func @pad(%x: tensor<100xf32>) -> tensor<108xf32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %power = luminal.exp2 %x : tensor<100xf32>
  %padded = luminal.pad %power, %zero low [3] high [5] : tensor<100xf32> -> tensor<108xf32>
  return %padded : tensor<108xf32>
}

// -----

// A convolution is a product of (pixels, taps) by (filters, taps). The padding and the windows are
// in the image's map, so no unfolded copy exists.
// CHECK-LABEL: func.func @convolution(
// CHECK: tensor.empty() : tensor<32x32x32x128xf16>
// CHECK: luminal_tile.kernel {{.*}} extents affine_map<() -> (32768, 128, 576)>
// CHECK: ^bb0(%[[IMAGE:[a-z0-9_]+]]: {{[^%]*}}%[[FILTERS:[a-z0-9_]+]]:
// CHECK-DAG: luminal_tile.load %[[IMAGE]] at {{.*}} floordiv {{.*}} -> tensor<32768x576xf16, #luminal_tile.axes<[d0, d2]>>
// CHECK-DAG: luminal_tile.load %[[FILTERS]] at affine_map<(d0, d1, d2) -> (d1 * 576 + d2)>
// CHECK-NOT: luminal.select
// CHECK: %[[TERMS:.*]] = luminal.mul
// CHECK-NEXT: luminal.sum_reduce %[[TERMS]] axes [2]
!padded = tensor<32x34x34x64xf16>
!patches = tensor<32x32x32x3x3x64xf16>
!terms = tensor<32x32x32x128x3x3x64xf16>
!result = tensor<32x32x32x128xf16>
func.func @convolution(%image: tensor<32x32x32x64xf16>, %filters: tensor<128x3x3x64xf16>) -> !result {
  %zero = arith.constant dense<0.0> : tensor<f16>
  %padded = luminal.pad %image, %zero low [0, 1, 1, 0] high [0, 1, 1, 0]
      : tensor<32x32x32x64xf16> -> !padded
  %rows = luminal.window %padded axis 1 step 1 : !padded -> tensor<32x32x34x64x3xf16>
  %squares = luminal.window %rows axis 2 step 1
      : tensor<32x32x34x64x3xf16> -> tensor<32x32x32x64x3x3xf16>
  %patches = luminal.permute %squares axes [0, 1, 2, 4, 5, 3]
      : tensor<32x32x32x64x3x3xf16> -> !patches
  %left = luminal.expand %patches axes [0, 1, 2, 4, 5, 6] : !patches -> !terms
  %right = luminal.expand %filters axes [3, 4, 5, 6] : tensor<128x3x3x64xf16> -> !terms
  %terms = luminal.mul %left, %right : !terms
  %result = luminal.sum_reduce %terms axes [4, 5, 6] : !terms -> !result
  return %result : !result
}

// -----

// A scatter's kernel runs over the updates alone, and its output starts as the old buffer. An index
// from a tensor is one more dimension of the map, and is -1 where it is out of range.
// CHECK-LABEL: func.func @scatter(
// CHECK: luminal_tile.kernel {{.*}} outs(%arg0 : tensor<4096x128xf16>) extents affine_map<() -> (4, 128)>
// CHECK: %[[ROW:.*]] = luminal.select
// CHECK: luminal_tile.store {{.*}} at affine_map<(d0, d1, d2) -> (d1 + d2 * 128, d2)> indices(%[[ROW]] :
!cache = tensor<4096x128xf16>
func.func @scatter(%cache: !cache {luminal.donated_to = 0 : i64}, %ids: tensor<4xi32>,
                   %rows: tensor<4x128xf16>) -> !cache {
  %updated = luminal.scatter %cache, %ids, %rows axis 0
      : !cache, tensor<4xi32>, tensor<4x128xf16> -> !cache
  return %updated : !cache
}

// -----

// Fusion is a choice. The second product would compute the first anew for each tile of its columns,
// so the first is stored.
// CHECK-LABEL: func.func @two_products(
// CHECK: tensor.empty
// CHECK: %[[HIDDEN:.*]] = luminal_tile.kernel graph ins(%arg0, %arg1 :
// CHECK: tensor.empty
// CHECK: luminal_tile.kernel graph ins(%[[HIDDEN]], %arg2 :
!matrix = tensor<4096x4096xbf16>
!terms = tensor<4096x4096x4096xbf16>
func.func private @product(%a: !matrix, %b: !matrix) -> !matrix {
  %left = luminal.expand %a axes [0, 1] : !matrix -> !terms
  %right = luminal.expand %b axes [1, 2] : !matrix -> !terms
  %terms = luminal.mul %left, %right : !terms
  %sum = luminal.sum_reduce %terms axes [1] : !terms -> !matrix
  return %sum : !matrix
}
func.func @two_products(%x: !matrix, %first: !matrix, %second: !matrix) -> !matrix {
  %hidden = call @product(%x, %first) : (!matrix, !matrix) -> !matrix
  %result = call @product(%hidden, %second) : (!matrix, !matrix) -> !matrix
  return %result : !matrix
}

// -----

// A computed factor that the program widens reaches tensor cores without being stored.
// CHECK-LABEL: func.func @widened_factor(
// CHECK: tensor.empty() : tensor<256x256xf32>
// CHECK: luminal_tile.kernel
// CHECK: luminal.sum_reduce {{.*}}luminal_tile.matmul
func.func @widened_factor(%a: tensor<256x64xbf16>, %b: tensor<256x64xbf16>,
                          %w: tensor<64x256xbf16>) -> tensor<256x256xf32> {
  %s = luminal.add %a, %b : tensor<256x64xbf16>
  %x = luminal.cast %s : tensor<256x64xbf16> -> tensor<256x64xf32>
  %y = luminal.cast %w : tensor<64x256xbf16> -> tensor<64x256xf32>
  %l = luminal.expand %x axes [0, 2] : tensor<256x64xf32> -> tensor<256x256x64xf32>
  %t = luminal.permute %y axes [1, 0] : tensor<64x256xf32> -> tensor<256x64xf32>
  %r = luminal.expand %t axes [1, 2] : tensor<256x64xf32> -> tensor<256x256x64xf32>
  %p = luminal.mul %l, %r : tensor<256x256x64xf32>
  %z = luminal.sum_reduce %p axes [2] : tensor<256x256x64xf32> -> tensor<256x256xf32>
  return %z : tensor<256x256xf32>
}
