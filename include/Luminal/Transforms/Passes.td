// The passes from a graph of primitives to per-thread GPU code.
#ifndef LUMINAL_TRANSFORMS_PASSES_TD
#define LUMINAL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Luminal_SearchPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let options = [
    Option<"chip", "chip", "std::string", "\"sm_80\"", "The chip to plan for">,
    Option<"multiprocessors", "sm-count", "int", "0",
           "The number of multiprocessors, if not the chip's usual one">,
    Option<"allowTf32", "allow-tf32", "bool", "false",
           "Let f32 products round their operands to TF32">,
    Option<"useCublas", "use-cublas", "bool", "false",
           "Run every plain contraction through cuBLASLt">,
    Option<"tuningDatabase", "tuning-db", "std::string", "\"\"",
           "A database of luminal-tune's, whose choices replace the model's">,
    Option<"strategy", "search", "std::string", "\"mcts\"",
           "How to improve on the greedy plan: mcts, greedy or random">,
    Option<"steps", "search-steps", "unsigned", "128",
           "The candidates that this may try for each kernel">,
    Option<"seed", "search-seed", "unsigned", "0", "The seed of its choices">,
    Option<"randomSeed", "random-choices", "unsigned", "0",
           "Internal, for testing: a seed for random legal kernels and schedules">,
    Option<"megakernel", "megakernel", "std::string", "\"off\"",
           "Which kernels become tasks of a megakernel: all (on), none (off), or auto">,
  ];
  let dependentDialects = [
    "::luminal::tile::TileDialect", "::mlir::cf::ControlFlowDialect"
  ];
}

def LuminalSearch : Luminal_SearchPass<"luminal-search"> {
  let summary = "Choose the kernels, the form of their algebra, and their schedules";
  let description = [{
    Replaces each function's graph by `luminal_tile.kernel` ops. It decides which values are stored
    and which recomputed, rewrites each kernel in an e-graph, splits reductions that would leave
    the chip idle, and picks tiles, warps and stages, all by an analytic model of the chip. It runs
    `--luminal-prepare` first, and lists the rules behind each kernel in its `rules` attribute.
  }];
}

def LuminalOnlineSoftmax : Luminal_SearchPass<"luminal-online-softmax"> {
  let summary = "The search, with every online reduction that its rules can derive";
  let description = [{
    `--luminal-search` folds a sum together with the maximum that it depends on only where the
    model finds that faster. This pass does so wherever a kernel allows it.
  }];
}

def LuminalShareKernels : Pass<"luminal-share-kernels", "::mlir::ModuleOp"> {
  let summary = "Keep one of each set of equal kernels";
  let description = [{
    Kernels that differ only in their operands, as those of repeated layers do, become calls of a
    private function that holds one of them. The later passes then work on it once, and
    `--convert-luminal-to-gpu` turns each call into a launch.
  }];
}

def LuminalTile : Pass<"luminal-tile"> {
  let summary = "Cut each kernel into tiles and loops";
  let description = [{
    The body becomes the work of one block: `scf.for` loops over the same primitives on small
    static tensors. Each value stands in the outermost loop that it varies with, independent
    reductions share a loop, and loads, stores and reductions are masked at ragged edges. A loop
    leaves out the tiles that a comparison of positions and run-time scalars masks wholly, and
    starts with those that it does not mask at all.
  }];
}

def LuminalTensorCores : Pass<"luminal-tensor-cores"> {
  let summary = "Turn each tile's sum of a broadcast product into one mma";
  let description = [{
    It applies where both factors are f16, both are bf16, or the schedule allows TF32, and the
    schedule lays the sum out as tensor cores leave it.
  }];
}

def LuminalLayOut : Pass<"luminal-lay-out"> {
  let summary = "Place each tile in registers or in swizzled shared memory";
  let description = [{
    Stores, reductions and products ask for their operands in a layout, and pointwise work is done
    in the layout that is asked for. A tile passes through shared memory where global accesses
    would not coalesce, where many threads read it, or where two layouts meet.
  }];
}

def LuminalPipeline : Pass<"luminal-pipeline"> {
  let summary = "Run a loop's loads ahead of their use, through a ring of stages";
  let description = [{
    Also adds the commits and waits of every asynchronous write. Bulk copies move to a producer
    warp instead, and the products of warpgroups are awaited as late as they can be.
  }];
}

def LuminalPrefetch : Pass<"luminal-prefetch"> {
  let summary = "Have each task fetch what no other task writes before it waits for its producers";
  let description = [{
    Puts an `await_producers` at the start of each task kernel, and moves ahead of it the
    asynchronous writes that stand outside loops, such as a ring's first stages, if they read only
    `unchanging` inputs.
  }];
}

def LuminalAllocateShared : Pass<"luminal-allocate-shared"> {
  let summary = "Give shared buffers their addresses, and insert the barriers between accesses";
}

def LuminalPeelMasks : Pass<"luminal-peel-masks"> {
  let summary = "Give the tiles that no mask touches a loop of their own, without the masks";
}

def ConvertLuminalToGPU : Pass<"convert-luminal-to-gpu", "::mlir::ModuleOp"> {
  let summary = "Turn kernels into per-thread functions of a gpu.module, and their launches";
  let description = [{
    A task kernel becomes a block function, and its launch says what each block touches.
  }];
  let dependentDialects = [
    "::luminal::plan::PlanDialect", "::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::math::MathDialect", "::mlir::NVVM::NVVMDialect"
  ];
}

def LuminalFuseTasks : Pass<"luminal-fuse-tasks", "::mlir::ModuleOp"> {
  let summary = "Turn each run of task launches into one megakernel";
  let description = [{
    Takes a plan on buffers. It works out which tasks wait for which from the bytes that they touch,
    deals the tasks into queues, and inlines the block functions into one kernel that serves those
    queues. Copies next to such a run become tasks too.
  }];
  let dependentDialects = [
    "::luminal::plan::PlanDialect", "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect"
  ];
}

def LuminalReportChecks : Pass<"luminal-report-checks", "::mlir::ModuleOp"> {
  let summary = "Turn a plan's checks into the launch of one thread that asserts them";
  let description = [{
    Takes a plan on buffers. The kernel calls CUDA's `__assertfail` for the first check that failed.
    It is a kernel of its own because a call makes `ptxas` serialise a kernel's `wgmma`. Metal has
    no such call, so there the checks stay for the host.
  }];
  let dependentDialects = [
    "::luminal::plan::PlanDialect", "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::scf::SCFDialect"
  ];
}

#endif // LUMINAL_TRANSFORMS_PASSES_TD
