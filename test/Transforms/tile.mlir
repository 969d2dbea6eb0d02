// --luminal-tile turns a kernel's body into the work of one block. A mapped op keeps its map, and
// `tiles(...)` says which tile of each of its axes it is on.
// RUN: luminal-opt %s --luminal-tile --mlir-print-local-scope --split-input-file | FileCheck %s

// The block's number is taken apart, the last axis fastest. Only the ragged axis gets a condition.
// CHECK-LABEL: func.func @grid(
// CHECK: luminal_tile.kernel tiled
// CHECK: %[[COLUMNS:.*]] = arith.constant 4 : i32
// CHECK: %[[BLOCK:.*]] = luminal_tile.block
// CHECK: %[[COLUMN:.*]] = arith.remui %[[BLOCK]], %[[COLUMNS]]
// CHECK: %[[ROW:.*]] = arith.divui %[[BLOCK]], %[[COLUMNS]]
// CHECK: %[[X:.*]] = luminal_tile.load {{.*}} -> (d0 * 100 + d1, -d1 + 99)> tiles(%[[ROW]], %[[COLUMN]])
// CHECK: %[[Y:.*]] = luminal.exp2 %[[X]] : tensor<8x32xf32,
// CHECK: luminal_tile.store %[[Y]], {{.*}} -> (d0 * 100 + d1, -d1 + 99)> tiles(%[[ROW]], %[[COLUMN]])
!buffer = tensor<64x100xf32>
!matrix = tensor<64x100xf32, #luminal_tile.axes<[d0, d1]>>
#dense = affine_map<(d0, d1) -> (d0 * 100 + d1)>
func.func @grid(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel graph ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (64, 100)>
      schedule #luminal_tile.schedule<[grid 8, grid 32] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %values = luminal_tile.load %in at #dense : !buffer -> !matrix
    %powers = luminal.exp2 %values : !matrix
    luminal_tile.store %powers, %out at #dense : !matrix, !buffer
  }
  return %result : !buffer
}

// -----

// Reductions with one `loop` share a loop and a load, and what does not vary with the loop stays
// outside it. Past the edge a maximum sees -inf and a sum 0, which exp2 of the load's 0 is not.
// CHECK-LABEL: func.func @shared_loop(
// CHECK: %[[TRIPS:.*]] = arith.constant 4 : i32
// CHECK: %[[BIAS:.*]] = luminal_tile.load {{.*}} -> (d0)>
// CHECK: %[[TOTALS:.*]]:2 = scf.for %[[STEP:.*]] = %{{.*}} to %[[TRIPS]] {{.*}} iter_args(%[[MAX:[a-z0-9]+]] = %{{.*}}, %[[SUM:[a-z0-9]+]] =
// CHECK:   %[[X:.*]] = luminal_tile.load {{.*}} tiles(%{{.*}}, %[[STEP]])
// CHECK:   %[[SHIFTED:.*]] = luminal.add %[[X]],
// CHECK:   luminal_tile.holds affine_map<(d0, d1) -> (-d1 + 99)> tiles(%[[STEP]])
// CHECK:   %[[LEAST:.*]] = arith.constant dense<0xFF800000>
// CHECK:   %[[CANDIDATES:.*]] = luminal.select %{{.*}}, %[[SHIFTED]], %[[LEAST]]
// CHECK:   %[[NEXT_MAX:.*]] = luminal_tile.reduce max %[[CANDIDATES]] into %[[MAX]]
// CHECK:   %[[POWERS:.*]] = luminal.exp2 %[[X]]
// CHECK:   %[[ZERO:.*]] = arith.constant dense<0.0
// CHECK:   %[[TERMS:.*]] = luminal.select %{{.*}}, %[[POWERS]], %[[ZERO]]
// CHECK:   %[[NEXT_SUM:.*]] = luminal_tile.reduce sum %[[TERMS]] into %[[SUM]]
// CHECK:   scf.yield %[[NEXT_MAX]], %[[NEXT_SUM]]
// CHECK-NOT: scf.for
// CHECK: luminal.add %[[TOTALS]]#0, %[[TOTALS]]#1
!buffer = tensor<64x100xf32>
!matrix = tensor<64x100xf32, #luminal_tile.axes<[d0, d1]>>
!rows = tensor<64xf32, #luminal_tile.axes<[d0]>>
#loop = #luminal_tile.loop<id = 1>
func.func @shared_loop(%x: !buffer, %b: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
  %result = luminal_tile.kernel graph ins(%x, %b : !buffer, tensor<64xf32>) outs(%y : tensor<64xf32>)
      extents affine_map<() -> (64, 100)>
      schedule #luminal_tile.schedule<[grid 8, loop 32] warps 1 stages 1> {
  ^bb0(%in: !buffer, %offsets: tensor<64xf32>, %out: tensor<64xf32>):
    %values = luminal_tile.load %in at affine_map<(d0, d1) -> (d0 * 100 + d1)> : !buffer -> !matrix
    %bias = luminal_tile.load %offsets at affine_map<(d0, d1) -> (d0)> : tensor<64xf32> -> !rows
    %biases = luminal.expand %bias axes [0] : !rows -> !matrix
    %shifted = luminal.add %values, %biases : !matrix
    %max = luminal.max_reduce %shifted axes [1] {luminal_tile.loop = #loop} : !matrix -> !rows
    %powers = luminal.exp2 %values : !matrix
    %sum = luminal.sum_reduce %powers axes [1] {luminal_tile.loop = #loop} : !matrix -> !rows
    %both = luminal.add %max, %sum : !rows
    luminal_tile.store %both, %out at affine_map<(d0, d1) -> (d0)> : !rows, tensor<64xf32>
  }
  return %result : tensor<64xf32>
}

// -----

// A store that needs a whole row's total gets a second loop, which loads the row again. The trips
// come from the run-time size, and a sum of a load needs no select.
// CHECK-LABEL: func.func @second_pass(
// CHECK: %[[TRIPS:.*]] = arith.index_cast
// CHECK: %[[TOTAL:.*]] = scf.for %{{.*}} to %[[TRIPS]]
// CHECK-NEXT: %[[X:.*]] = luminal_tile.load {{.*}} -> (d0, -d0 + s0 - 1)>
// CHECK-NEXT: luminal_tile.reduce sum %[[X]]
// CHECK: %[[TOTALS:.*]] = luminal.expand %[[TOTAL]]
// CHECK: scf.for %[[STEP:.*]] = %{{.*}} to %[[TRIPS]]
// CHECK-NEXT: %[[AGAIN:.*]] = luminal_tile.load {{.*}} tiles(%[[STEP]])
// CHECK-NEXT: %[[Y:.*]] = luminal.mul %[[AGAIN]], %[[TOTALS]]
// CHECK-NEXT: luminal_tile.store %[[Y]], {{.*}} -> (d0, -d0 + s0 - 1)> tiles(%[[STEP]])
!buffer = tensor<?xf32>
!row = tensor<?xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @second_pass(%n: index, %x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel graph sizes(%n) ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<()[s0] -> (s0)>
      schedule #luminal_tile.schedule<[loop 128] warps 1 stages 1> {
  ^bb0(%length: index, %in: !buffer, %out: !buffer):
    %values = luminal_tile.load %in at affine_map<(d0)[s0] -> (d0)> : !buffer -> !row
    %sum = luminal.sum_reduce %values axes [0] : !row -> !scalar
    %sums = luminal.expand %sum axes [] sizes(%length) : !scalar -> !row
    %scaled = luminal.mul %values, %sums : !row
    luminal_tile.store %scaled, %out at affine_map<(d0)[s0] -> (d0)> : !row, !buffer
  }
  return %result : !buffer
}

// -----

// A row that fits one tile needs no loop, and is loaded once for both uses.
// CHECK-LABEL: func.func @whole_row(
// CHECK-NOT: scf.for
// CHECK: %[[X:.*]] = luminal_tile.load
// CHECK-NOT: {{scf.for|luminal_tile.load}}
// CHECK: luminal_tile.reduce sum %[[X]]
// CHECK-NOT: {{scf.for|luminal_tile.load}}
// CHECK: luminal.mul %[[X]],
!buffer = tensor<128xf32>
!row = tensor<128xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @whole_row(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel graph ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (128)>
      schedule #luminal_tile.schedule<[loop 128] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0)> : !buffer -> !row
    %sum = luminal.sum_reduce %values axes [0] : !row -> !scalar
    %sums = luminal.expand %sum axes [] : !scalar -> !row
    %scaled = luminal.mul %values, %sums : !row
    luminal_tile.store %scaled, %out at affine_map<(d0) -> (d0)> : !row, !buffer
  }
  return %result : !buffer
}

// -----

// A running maximum is the carried maximum before and after this tile, and a fold multiplies its
// accumulator by the rescaling before it adds the tile.
// CHECK-LABEL: func.func @fold(
// CHECK: %[[TOTALS:.*]]:2 = scf.for {{.*}} iter_args(%[[PREVIOUS:[a-z0-9]+]] = %{{.*}}, %[[TOTAL:[a-z0-9]+]] =
// CHECK-NEXT: %[[X:.*]] = luminal_tile.load
// CHECK-NEXT: %[[CURRENT:.*]] = luminal_tile.reduce max %[[X]] into %[[PREVIOUS]]
// CHECK-NEXT: %[[REPAIR:.*]] = luminal.add %[[PREVIOUS]], %[[CURRENT]]
// CHECK-NEXT: %[[REPAIRED:.*]] = luminal.mul %[[TOTAL]], %[[REPAIR]]
// CHECK-NEXT: %[[NEXT:.*]] = luminal_tile.reduce sum %[[X]] into %[[REPAIRED]]
// CHECK-NEXT: scf.yield %[[CURRENT]], %[[NEXT]]
// CHECK: luminal_tile.store %[[TOTALS]]#1,
!row = tensor<512xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @fold(%x: tensor<512xf32>, %y: tensor<f32>) -> tensor<f32> {
  %result = luminal_tile.kernel graph ins(%x : tensor<512xf32>) outs(%y : tensor<f32>)
      extents affine_map<() -> (512)>
      schedule #luminal_tile.schedule<[loop 128] warps 1 stages 1> {
  ^bb0(%in: tensor<512xf32>, %out: tensor<f32>):
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0)> : tensor<512xf32> -> !row
    %previous, %current = luminal_tile.running_max %values : !row -> !scalar
    %repair = luminal.add %previous, %current : !scalar
    %total = luminal_tile.fold %values rescale %repair : !row -> !scalar
    luminal_tile.store %total, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return %result : tensor<f32>
}

// -----

// A running mean carries a sum, a count and itself. A ragged tile counts the positions that it has.
// CHECK-LABEL: func.func @mean(
// CHECK: scf.for {{.*}} iter_args(%[[SUM:[a-z0-9]+]] = %{{[^,]*}}, %[[COUNT:[a-z0-9]+]] = %{{[^,]*}}, %[[MEAN:[a-z0-9]+]] =
// CHECK: %[[X:.*]] = luminal_tile.load
// CHECK: %[[OWN_SUM:.*]] = luminal_tile.reduce sum %[[X]] into %cst
// CHECK: %[[INSIDE:.*]] = luminal_tile.holds
// CHECK: %[[ONES:.*]] = luminal.cast %[[INSIDE]]
// CHECK: %[[OWN_COUNT:.*]] = luminal_tile.reduce sum %[[ONES]] into %cst
// CHECK: %[[NEXT_SUM:.*]] = luminal.add %[[SUM]], %[[OWN_SUM]]
// CHECK: %[[NEXT_COUNT:.*]] = luminal.add %[[COUNT]], %[[OWN_COUNT]]
// CHECK: %[[CURRENT:.*]] = luminal.mul %[[NEXT_SUM]], %{{.*}} {exact}
// CHECK: luminal.select %{{.*}}, %[[MEAN]], %[[CURRENT]]
// CHECK: scf.yield %[[NEXT_SUM]], %[[NEXT_COUNT]], %[[CURRENT]],
!row = tensor<500xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @mean(%x: tensor<500xf32>, %y: tensor<f32>) -> tensor<f32> {
  %result = luminal_tile.kernel graph ins(%x : tensor<500xf32>) outs(%y : tensor<f32>)
      extents affine_map<() -> (500)>
      schedule #luminal_tile.schedule<[loop 128] warps 1 stages 1> {
  ^bb0(%in: tensor<500xf32>, %out: tensor<f32>):
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0)> : tensor<500xf32> -> !row
    %previous, %current = luminal_tile.running_mean %values : !row -> !scalar
    %both = luminal.add %previous, %current : !scalar
    %terms = luminal.expand %both axes [] : !scalar -> !row
    %total = luminal.sum_reduce %terms axes [0] : !row -> !scalar
    luminal_tile.store %total, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return %result : tensor<f32>
}

// -----

// A limit is one more condition. A store that lacks a grid axis is left to that axis's first block.
// CHECK-LABEL: func.func @limit_and_guard(
// CHECK: %[[BLOCK:.*]] = luminal_tile.block
// CHECK: luminal_tile.load {{.*}} -> (d0 * 64 + d1, d0 * -64 - d1 + 199)>
// CHECK: luminal_tile.store {{.*}} -> (d0)> tiles(%[[BLOCK]]) :
// CHECK: %[[FIRST:.*]] = arith.cmpi eq, %[[BLOCK]], %c0
// CHECK: luminal_tile.store {{.*}} -> (0)> if(%[[FIRST]]) :
!parts = tensor<4x64xf32, #luminal_tile.axes<[d0, d1]>>
!totals = tensor<4xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @limit_and_guard(%x: tensor<200xf32>, %y: tensor<4xf32>, %z: tensor<f32>) {
  %results:2 = luminal_tile.kernel graph ins(%x : tensor<200xf32>)
      outs(%y, %z : tensor<4xf32>, tensor<f32>)
      extents affine_map<() -> (4, 64)> limits affine_map<(d0, d1) -> (0, 199 - d0 * 64 - d1)>
      schedule #luminal_tile.schedule<[grid 1, loop 64] warps 1 stages 1> {
  ^bb0(%in: tensor<200xf32>, %out: tensor<4xf32>, %flag: tensor<f32>):
    %values = luminal_tile.load %in at affine_map<(d0, d1) -> (d0 * 64 + d1)>
        : tensor<200xf32> -> !parts
    %sums = luminal.sum_reduce %values axes [1] : !parts -> !totals
    luminal_tile.store %sums, %out at affine_map<(d0, d1) -> (d0)> : !totals, tensor<4xf32>
    %one = arith.constant dense<1.0> : !scalar
    luminal_tile.store %one, %flag at affine_map<(d0, d1) -> (0)> : !scalar, tensor<f32>
  }
  return
}
