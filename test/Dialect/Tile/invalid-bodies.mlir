// A kernel's body must be what its form promises the passes.
// RUN: luminal-opt %s --split-input-file --verify-diagnostics

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = arith.constant dense<1.0> : tensor<8xf32, #d0>
    // expected-error @below {{cannot stand in a kernel of the form 'graph'}}
    %w = luminal.slice %v starts [7] steps [-1] : tensor<8xf32, #d0> -> tensor<8xf32, #d0>
  }
  return
}

// -----

func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %zero = arith.constant 0 : i32
    // expected-error @below {{cannot stand in a kernel of the form 'graph'}}
    scf.for %i = %zero to %zero step %zero : i32 {
    }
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
    // expected-error @below {{cannot stand in a kernel of the form 'tiled'}}
    %v = luminal.sum_reduce %w axes [1] : tensor<8x8xf32, #d0d1> -> tensor<8xf32, #d0>
  }
  return
}

// -----

func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{cannot stand in a kernel of the form 'laid_out'}}
    luminal_tile.commit
  }
  return
}

// -----

func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel tiled outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %zero = arith.constant 0 : i32
    // expected-error @below {{must count in i32 and carry only tiles}}
    %last = scf.for %i = %zero to %zero step %zero iter_args(%n = %zero) -> i32 : i32 {
      scf.yield %i : i32
    }
  }
  return
}

// -----

#d0d1 = #luminal_tile.axes<[d0, d1]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{must read its kernel's inputs through luminal_tile.load}}
    %w = luminal.expand %out axes [0] : tensor<8xf32> -> tensor<8x8xf32, #d0d1>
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
    %s = luminal_tile.shared : memref<1x8xindex, #shared>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (1048576, 1048576)>
      schedule #luminal_tile.schedule<[grid 1048576, loop 1048576] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    // expected-error @below {{gives each thread more than 65536 elements}}
    %v = arith.constant dense<1.0> : tensor<1048576xf32, #d0>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
#d1 = #luminal_tile.axes<[d1]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = arith.constant dense<1.0> : tensor<8xf32, #d0>
    // expected-error @below {{has operands whose axes or layouts do not match its own}}
    %w = luminal.cast %v : tensor<8xf32, #d0> -> tensor<8xf32, #d1>
  }
  return
}

// -----

#d0 = #luminal_tile.axes<[d0]>
#lanes = #luminal_tile.axes<[d0] threads [d0:0, d0:1]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (8, 8)>
      schedule #luminal_tile.schedule<[grid 8, loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %v = arith.constant dense<1.0> : tensor<8xf32, #d0>
    // expected-error @below {{has operands whose axes or layouts do not match its own}}
    %w = luminal.cast %v : tensor<8xf32, #d0> -> tensor<8xf32, #lanes>
  }
  return
}

// -----

#d0d1 = #luminal_tile.axes<[d0, d1]>
#d0d2 = #luminal_tile.axes<[d0, d2]>
#d1d2 = #luminal_tile.axes<[d1, d2]>
func.func @main(%y: tensor<8xf32>) {
  %0 = luminal_tile.kernel laid_out outs(%y : tensor<8xf32>) extents affine_map<() -> (16, 16, 16)>
      schedule #luminal_tile.schedule<[grid 16 threads [_, _, d0:0, d0:1, d0:2],
                                       grid 16 threads [d1:1, d1:2], loop 16] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
    %a = arith.constant dense<1.0> : tensor<16x16xf16, #d0d2>
    %b = arith.constant dense<1.0> : tensor<16x16xf16, #d1d2>
    %c = arith.constant dense<0.0> : tensor<16x16xf32, #d0d1>
    // expected-error @below {{has operands whose axes or layouts do not match its own}}
    %d = luminal_tile.mma <instruction = mma.f16> %a, %b into %c
        : tensor<16x16xf16, #d0d2>, tensor<16x16xf16, #d1d2> -> tensor<16x16xf32, #d0d1>
  }
  return
}
