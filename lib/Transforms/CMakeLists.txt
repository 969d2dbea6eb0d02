luminal_tablegen(LuminalPassesIncGen Transforms/Passes.td
  Passes.h.inc "-gen-pass-decls -name LuminalKernel")
luminal_mlir_library(LuminalTransforms
  FormKernels.cpp
  Graph/Checks.cpp Graph/IntegerFacts.cpp Graph/Nesting.cpp Graph/Normalize.cpp Graph/Scales.cpp
  Tile/AllocateShared.cpp Tile/BlockOrder.cpp Tile/Dependences.cpp Tile/LayOut.cpp
  Tile/Overlap.cpp Tile/Passes.cpp Tile/PeelMasks.cpp Tile/Pipeline.cpp Tile/Prefetch.cpp
  Tile/Roles.cpp Tile/ShareKernels.cpp Tile/TensorCores.cpp Tile/Tile.cpp Tile/Trips.cpp
  DEPENDS LuminalPassesIncGen
  LINK LuminalFusion)
