luminal_tablegen(LuminalPassesIncGen Transforms/Passes.td
  Passes.h.inc "-gen-pass-decls -name LuminalKernel")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
luminal_mlir_library(LuminalTransforms ${sources} DEPENDS LuminalPassesIncGen LINK LuminalFusion)
