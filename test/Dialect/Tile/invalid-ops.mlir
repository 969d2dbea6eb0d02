// RUN: luminal-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  // expected-error @below {{must be inside a luminal_tile.kernel}}
  %0 = luminal_tile.position affine_map<() -> (0)> : tensor<i32, #luminal_tile.axes<[]>>
  return
}

// -----

func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{must be tensor with one #luminal_tile.axes axis for each dimension}}
    %v = luminal_tile.load %out at affine_map<(d0, d1) -> (d0)> : tensor<8xf32> -> tensor<8xf32>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{needs a map with a result, a dimension for each axis and index, and a symbol for each size}}
    %v = luminal_tile.load %out at affine_map<(d0) -> (d0)> : tensor<8xf32> -> tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{has a map that uses axis d1, which its tensor lacks}}
    %v = luminal_tile.load %out at affine_map<(d0, d1) -> (d1)> : tensor<8xf32> -> tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %i = arith.constant dense<0> : tensor<8xi64, #d0>
    // expected-error @below {{needs i32 indices over axes of its tensor}}
    %v = luminal_tile.load %out at affine_map<(d0, d1, i) -> (i)> indices(%i : tensor<8xi64, #d0>)
        : tensor<8xf32> -> tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel tiled outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{has 0 tiles; expected 1}}
    %v = luminal_tile.load %out at affine_map<(d0, d1) -> (d0)> : tensor<8xf32> -> tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = arith.constant dense<1.0> : tensor<8xf32, #d0>
    // expected-error @below {{needs one of its kernel's inputs or outputs}}
    %w = luminal_tile.load %v at affine_map<(d0, d1) -> (d0)> : tensor<8xf32, #d0> -> tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = arith.constant dense<1.0> : tensor<8xf16, #d0>
    // expected-error @below {{cannot change the element type}}
    luminal_tile.store %v, %out at affine_map<(d0, d1) -> (d0)> : tensor<8xf16, #d0>, tensor<8xf32>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{gives its map's one result as i32 or i64}}
    %v = luminal_tile.position affine_map<(d0, d1) -> (d0)> : tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{gives i1}}
    %v = luminal_tile.holds affine_map<(d0, d1) -> (d0)> : tensor<8xi32, #d0>
  }
  return
}

// -----

#d0d1 = #luminal_tile.axes<[d0, d1]>
#scalar = #luminal_tile.axes<[]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %w = arith.constant dense<1.0> : tensor<8x8xf32, #d0d1>
    // expected-error @below {{must drop exactly one axis}}
    %previous, %current = luminal_tile.running_max %w : tensor<8x8xf32, #d0d1> -> tensor<f32, #scalar>
  }
  return
}

// -----

#d0d1 = #luminal_tile.axes<[d0, d1]>
#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %w = arith.constant dense<1> : tensor<8x8xi32, #d0d1>
    // expected-error @below {{needs floats}}
    %previous, %current = luminal_tile.running_mean %w : tensor<8x8xi32, #d0d1> -> tensor<8xi32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = arith.constant dense<1.0> : tensor<8xf32, #d0>
    // expected-error @below {{must drop exactly one axis}}
    %total = luminal_tile.fold %v rescale %v : tensor<8xf32, #d0> -> tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
#d0d1 = #luminal_tile.axes<[d0, d1]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel tiled outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %w = arith.constant dense<1.0> : tensor<8x8xf32, #d0d1>
    %zeros = arith.constant dense<0.0> : tensor<8xf64, #d0>
    // expected-error @below {{cannot change the element type}}
    %total = luminal_tile.reduce sum %w into %zeros : tensor<8x8xf32, #d0d1> -> tensor<8xf64, #d0>
  }
  return
}

// -----

#d0d1 = #luminal_tile.axes<[d0, d1]>
#d0d2 = #luminal_tile.axes<[d0, d2]>
#d1d2 = #luminal_tile.axes<[d1, d2]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel tiled outs(%y : tensor<8xf32>) extents affine_map<() -> (16, 16, 16)>
      schedule #luminal_tile.schedule<[grid 16 threads [_, _, d0:0, d0:1, d0:2],
                                       grid 16 threads [d1:1, d1:2], loop 16] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %a = arith.constant dense<1.0> : tensor<16x16xf16, #d0d2>
    %b = arith.constant dense<1.0> : tensor<16x16xbf16, #d1d2>
    %c = arith.constant dense<0.0> : tensor<16x16xf32, #d0d1>
    // expected-error @below {{takes mma.f16, which multiplies f16 into f32}}
    %d = luminal_tile.mma <instruction = mma.f16> %a, %b into %c
        : tensor<16x16xf16, #d0d2>, tensor<16x16xbf16, #d1d2> -> tensor<16x16xf32, #d0d1>
  }
  return
}

// -----

#d0d1 = #luminal_tile.axes<[d0, d1]>
#d0d2 = #luminal_tile.axes<[d0, d2]>
#d1d2 = #luminal_tile.axes<[d1, d2]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel tiled outs(%y : tensor<8xf32>) extents affine_map<() -> (16, 16, 16)>
      schedule #luminal_tile.schedule<[grid 16, grid 16, loop 16] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %a = arith.constant dense<1.0> : tensor<16x16xf16, #d0d2>
    %b = arith.constant dense<1.0> : tensor<16x16xf16, #d1d2>
    %c = arith.constant dense<0.0> : tensor<16x16xf32, #d0d1>
    // expected-error @below {{needs a schedule that lays its result out as fragments, rows from lhs}}
    %d = luminal_tile.mma <instruction = mma.f16> %a, %b into %c
        : tensor<16x16xf16, #d0d2>, tensor<16x16xf16, #d1d2> -> tensor<16x16xf32, #d0d1>
  }
  return
}

// -----

// The rows of the fragments are along d0, which only the second operand has.
#d0d1 = #luminal_tile.axes<[d0, d1]>
#d0d2 = #luminal_tile.axes<[d0, d2]>
#d1d2 = #luminal_tile.axes<[d1, d2]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel tiled outs(%y : tensor<8xf32>) extents affine_map<() -> (16, 16, 16)>
      schedule #luminal_tile.schedule<[grid 16 threads [_, _, d0:0, d0:1, d0:2],
                                       grid 16 threads [d1:1, d1:2], loop 16] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %a = arith.constant dense<1.0> : tensor<16x16xf16, #d1d2>
    %b = arith.constant dense<1.0> : tensor<16x16xf16, #d0d2>
    %c = arith.constant dense<0.0> : tensor<16x16xf32, #d0d1>
    // expected-error @below {{needs a schedule that lays its result out as fragments, rows from lhs}}
    %d = luminal_tile.mma <instruction = mma.f16> %a, %b into %c
        : tensor<16x16xf16, #d1d2>, tensor<16x16xf16, #d0d2> -> tensor<16x16xf32, #d0d1>
  }
  return
}

// -----

#shared = #luminal_tile.shared<[d0] inner d0>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{must be memref of stages of a tile in #luminal_tile.shared}}
    %s = luminal_tile.shared : memref<8xf32, #shared>
  }
  return
}

// -----

#shared = #luminal_tile.shared<[d0] inner d0>
func.func @main(%s: memref<1x8xf32, #shared>) {
  // expected-error @below {{needs the result of a luminal_tile.shared}}
  %0 = luminal_tile.read %s : memref<1x8xf32, #shared> -> tensor<8xf32, #luminal_tile.axes<[d0]>>
  return
}

// -----

#d1 = #luminal_tile.axes<[d1]>
#shared = #luminal_tile.shared<[d0] inner d0>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %s = luminal_tile.shared : memref<1x8xf32, #shared>
    // expected-error @below {{needs a buffer whose stages have its tile's type}}
    %v = luminal_tile.read %s : memref<1x8xf32, #shared> -> tensor<8xf32, #d1>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
#shared = #luminal_tile.shared<[d0] inner d0>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %s = luminal_tile.shared : memref<1x8xf32, #shared>
    %v = arith.constant dense<1.0> : tensor<8xf32, #d0>
    // expected-error @below {{can only be asynchronous as the one use of a load}}
    luminal_tile.write async %v, %s : tensor<8xf32, #d0>, memref<1x8xf32, #shared>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 4 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = arith.constant dense<1.0> : tensor<8xf32, #d0>
    // expected-error @below {{combines 4 warps, and needs a place for each}}
    %w = luminal_tile.combine sum %v threads 96 -> tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[loop 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = luminal_tile.load %out at affine_map<(d0, d1) -> (d0)> : tensor<8xf32> -> tensor<8xf32, #d0>
    // expected-error @below {{runs along an axis that it lacks}}
    %p = luminal_tile.prefix sum %v along 1 : tensor<8xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8)>
      schedule #luminal_tile.schedule<[loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = luminal_tile.load %out at affine_map<(d0) -> (d0)> : tensor<8xf32> -> tensor<8xf32, #d0>
    // expected-error @below {{can only rescale a sum}}
    %p = luminal_tile.prefix max %v rescale %v along 0 : tensor<8xf32, #d0>
  }
  return
}

// -----

func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph ins(%x : tensor<8xf32>) outs(%y : tensor<8xf32>) extents affine_map<() -> (8)>
      schedule #luminal_tile.schedule<[grid 1] warps 1 stages 1> {
  ^bb0(%in: tensor<8xf32>, %out: tensor<8xf32>):
    // expected-error @below {{looks back, and needs a plain access to an output of 32 or 64 bits}}
    %v = luminal_tile.load %in at affine_map<(d0) -> (d0)> {look_back} : tensor<8xf32> -> tensor<8xf32, #luminal_tile.axes<[d0]>>
  }
  return
}

// -----

func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8)>
      schedule #luminal_tile.schedule<[grid 1] warps 1 stages 1 task> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{looks back, and needs a PTX kernel that takes its tiles in order}}
    %v = luminal_tile.load %out at affine_map<(d0) -> (d0)> {look_back} : tensor<8xf32> -> tensor<8xf32, #luminal_tile.axes<[d0]>>
  }
  return
}

// -----

!tile = tensor<8xi32, #luminal_tile.axes<[d0]>>
func.func @hash(%seed: !tile, %position: !tile) {
  // expected-error @below {{gives i32 for a seed of i64 and positions of i32 or i64}}
  %0 = luminal_tile.hash %seed, %position : (!tile, !tile) -> !tile
  return
}
