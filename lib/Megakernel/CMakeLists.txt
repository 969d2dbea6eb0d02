# Footprints, dependences and queues know nothing of MLIR.
add_library(LuminalTaskGraph STATIC Footprints.cpp Queues.cpp Records.cpp TaskGraph.cpp)
target_link_libraries(LuminalTaskGraph PUBLIC LuminalKernel)

luminal_mlir_library(LuminalMegakernel CopyTask.cpp FuseTasks.cpp Launcher.cpp Steps.cpp
  Variants.cpp
  DEPENDS LuminalConversionIncGen
  LINK LuminalTaskGraph LuminalToGPU)
