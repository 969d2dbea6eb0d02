// What the passes after the search refuse, though it verifies.
// RUN: luminal-opt %s --luminal-tile --luminal-tensor-cores --luminal-lay-out --luminal-pipeline \
// RUN:   --luminal-allocate-shared --split-input-file --verify-diagnostics

func.func @wrong_form(%y: tensor<8xf32>) {
  // expected-error @below {{this pass takes kernels in the form 'graph', not 'tiled'; the order is --luminal-search, --luminal-tile,}}
  %0 = luminal_tile.kernel tiled outs(%y : tensor<8xf32>) extents affine_map<() -> (8)>
      schedule #luminal_tile.schedule<[grid 8] warps 1 stages 1> {
  ^bb0(%out: tensor<8xf32>):
  }
  return
}

// -----

!row = tensor<64xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @reduction_on_the_grid(%y: tensor<f32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<f32>) extents affine_map<() -> (64)>
      schedule #luminal_tile.schedule<[grid 8] warps 1 stages 1> {
  ^bb0(%out: tensor<f32>):
    %ones = arith.constant dense<1.0> : !row
    // expected-error @below {{must reduce one axis, which is not on the grid}}
    %sum = luminal.sum_reduce %ones axes [0] : !row -> !scalar
    luminal_tile.store %sum, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return
}

// -----

!buffer = tensor<256x128xf32>
!tile = tensor<256x128xf32, #luminal_tile.axes<[d0, d1]>>
module attributes {luminal.chip = "sm_86"} {
  func.func @too_much_shared_memory(%x: !buffer, %y: !buffer) {
    // expected-error @below {{this kernel's schedule needs 131072 bytes of shared memory, but sm_86 has 101376}}
    %0 = luminal_tile.kernel graph ins(%x : !buffer) outs(%y : !buffer)
        extents affine_map<() -> (256, 128)>
        schedule #luminal_tile.schedule<[grid 256 threads [_, _, _, _, _, d0:0, d0:1, d0:2],
                                         grid 128 threads [d1:0, d1:1, d1:2, d1:3, d1:4]]
                                        warps 8 stages 1> {
    ^bb0(%in: !buffer, %out: !buffer):
      %tile = luminal_tile.load %in at affine_map<(d0, d1) -> (d1 * 256 + d0)> {staging = #luminal_tile.staging<
          by = async, inner = 0, copy = <[d0, d1] threads [d0:2, d0:3, d0:4, d0:5, d0:6, d0:7, d1:0, d1:1]>,
          readers = [#luminal_tile.axes<[d0, d1] threads [d1:0, d1:1, d1:2, d1:3, d1:4, d0:0, d0:1, d0:2]>]>}
          : !buffer -> !tile
      luminal_tile.store %tile, %out at affine_map<(d0, d1) -> (d0 * 128 + d1)> : !tile, !buffer
    }
    return
  }
}

// -----

!row = tensor<64xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @running_maximum_without_a_fold(%y: tensor<f32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<f32>) extents affine_map<() -> (64)>
      schedule #luminal_tile.schedule<[loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<f32>):
    %ones = arith.constant dense<1.0> : !row
    %previous, %current = luminal_tile.running_max %ones : !row -> !scalar
    // expected-error @below {{depends on a running maximum outside a fold over its axis}}
    luminal_tile.store %current, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return
}

// -----

!row = tensor<64xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @loop_shared_with_its_own_input(%y: tensor<f32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<f32>) extents affine_map<() -> (64)>
      schedule #luminal_tile.schedule<[loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<f32>):
    %ones = arith.constant dense<1.0> : !row
    %max = luminal.max_reduce %ones axes [0] {luminal_tile.loop = #luminal_tile.loop<id = 1>} : !row -> !scalar
    %maxima = luminal.expand %max axes [] : !scalar -> !row
    // expected-error @below {{cannot share its loop with the reductions before it}}
    %sum = luminal.sum_reduce %maxima axes [0] {luminal_tile.loop = #luminal_tile.loop<id = 1>} : !row -> !scalar
    luminal_tile.store %sum, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return
}

// -----

!row = tensor<64xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @bounds_of_another_kernel(%y: tensor<f32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<f32>) extents affine_map<() -> (64)>
      schedule #luminal_tile.schedule<[loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<f32>):
    %ones = arith.constant dense<1.0> : !row
    // expected-error @below {{has a loop whose bounds do not fit its kernel}}
    %sum = luminal.sum_reduce %ones axes [0]
        {luminal_tile.loop = #luminal_tile.loop<id = 1, live = (d0, d1, d2) -> (d2 - d0)>} : !row -> !scalar
    luminal_tile.store %sum, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return
}

// -----

!row = tensor<64xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @matmul_without_products(%y: tensor<f32>) {
  %0 = luminal_tile.kernel graph outs(%y : tensor<f32>) extents affine_map<() -> (64)>
      schedule #luminal_tile.schedule<[loop 8] warps 1 stages 1> {
  ^bb0(%out: tensor<f32>):
    %ones = arith.constant dense<1.0> : !row
    // expected-error @below {{is planned as a matmul, but is no sum of products}}
    %sum = luminal.sum_reduce %ones axes [0]
        {luminal_tile.matmul = #luminal_tile.matmul<instruction = mma.f16>} : !row -> !scalar
    luminal_tile.store %sum, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return
}
