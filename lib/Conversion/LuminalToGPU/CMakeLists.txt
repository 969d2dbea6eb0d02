luminal_mlir_library(LuminalToGPU
  Atomics.cpp BulkCopies.cpp GlobalMemory.cpp Indices.cpp LuminalToGPU.cpp OpaqueMatrices.cpp
  Portable.cpp Reductions.cpp ReportChecks.cpp Roles.cpp Scalars.cpp SharedMemory.cpp Sine.cpp
  Tasks.cpp Thread.cpp Warpgroups.cpp
  DEPENDS LuminalPassesIncGen
  LINK LuminalChips LuminalPlanDialect LuminalTileDialect)
