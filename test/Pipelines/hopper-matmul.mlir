// A product on sm_90a, stage by stage.
// RUN: luminal-opt %s --luminal-search="chip=sm_90a sm-count=8" --luminal-tile --luminal-tensor-cores --luminal-lay-out -o %t
// RUN: FileCheck %s --check-prefix=LAID < %t
// RUN: luminal-opt %t --luminal-pipeline --luminal-allocate-shared | luminal-opt | FileCheck %s --check-prefix=ROLES
// RUN: luminal-opt %s --luminal-to-gpu="chip=sm_90a sm-count=8 keep-plan" | FileCheck %s --check-prefix=PLAN
// RUN: luminal-compile %s --chip=sm_90a --sm-count=8 --emit=ptx | FileCheck %s --check-prefix=PTX --implicit-check-not=ld.global --implicit-check-not=st.global

// No tile passes through registers but the result, on its way to shared memory.
// LAID: swizzle [d{{.}}:0 = 16, d{{.}}:1 = 32, d{{.}}:2 = 64]
// LAID: on wgmma tma persistent 8 cluster d
// LAID: scf.for
// LAID-COUNT-2: luminal_tile.write tma
// LAID-COUNT-2: luminal_tile.read in_place
// LAID-NEXT: luminal_tile.mma
// LAID: %[[RESULT:.*]] = luminal_tile.read in_place
// LAID-NEXT: luminal_tile.store %[[RESULT]]

// Both operands share one channel.
// ROLES: luminal_tile.roles %[[CHANNEL:[0-9]+]] :
// ROLES: scf.for
// ROLES: %[[EMPTY:.*]] = luminal_tile.reserve %[[CHANNEL]] bytes 49152
// ROLES-COUNT-2: luminal_tile.write tma {{.*}}[%[[EMPTY]]]
// ROLES: consumers
// One matmul stays in flight, so an iteration releases the stage of the one before.
// ROLES: %[[TOTAL:.*]] = scf.for
// ROLES-NEXT: %[[FULL:.*]] = luminal_tile.acquire %[[CHANNEL]]
// ROLES-COUNT-2: luminal_tile.read in_place {{.*}}[%[[FULL]]]
// ROLES-NEXT: luminal_tile.mma
// ROLES-NEXT: luminal_tile.await pending 1
// ROLES: luminal_tile.release previous %[[CHANNEL]] if(
// ROLES: luminal_tile.await pending 0(%[[TOTAL]]
// ROLES: luminal_tile.release %[[CHANNEL]]
// The previous tile's store may still be reading the buffer.
// ROLES: luminal_tile.drain
// ROLES-NEXT: gpu.barrier
// ROLES-NEXT: luminal_tile.write
// ROLES-NEXT: gpu.barrier

// PLAN: nvvm.cluster_dim = array<i32: 2, 1, 1>
// PLAN: luminal_plan.launch {{.*}} blocks(%c8{{.*}}) threads(384)
// PLAN-COUNT-3: tensor_map<{{.*}} swizzle = 128>

// PTX-DAG: setmaxnreg.dec.sync.aligned.u32 40;
// PTX-DAG: setmaxnreg.inc.sync.aligned.u32 232;
// PTX-DAG: cp.async.bulk.tensor.2d.shared::cluster.global{{.*}}.multicast::cluster
// PTX-DAG: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k16.f32.bf16.bf16
// PTX-DAG: stmatrix.sync.aligned
// PTX-DAG: cp.async.bulk.tensor.2d.global.shared::cta

!mkn = tensor<1024x4096x1024xbf16>

func.func @main(%a: tensor<1024x4096xbf16>, %b: tensor<4096x1024xbf16>) -> tensor<1024x1024xbf16> {
  %a3 = luminal.expand %a axes [0, 1] : tensor<1024x4096xbf16> -> !mkn
  %b3 = luminal.expand %b axes [1, 2] : tensor<4096x1024xbf16> -> !mkn
  %product = luminal.mul %a3, %b3 : !mkn
  %c = luminal.sum_reduce %product axes [1] : !mkn -> tensor<1024x1024xbf16>
  return %c : tensor<1024x1024xbf16>
}
