# The runtime's C++ parts, which the tools link directly. No LLVM, MLIR or CUDA headers.
add_library(LuminalRuntimeCore STATIC
  Array.cpp Bundle.cpp Command.cpp Cublas.cpp Driver.cpp Files.cpp Graph.cpp MegakernelState.cpp Npy.cpp
  PendingRuns.cpp Program.cpp Process.cpp RecentCalls.cpp Safetensors.cpp Sizes.cpp Tensor.cpp TensorMap.cpp)
find_package(nlohmann_json 3.9 REQUIRED)
target_link_libraries(LuminalRuntimeCore PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_libraries(LuminalRuntimeCore PUBLIC LuminalBase ${CMAKE_DL_LIBS})
luminal_precompile(LuminalRuntimeCore <filesystem>)
target_compile_options(LuminalRuntimeCore PRIVATE $<$<CONFIG:Release>:-O1>)

# What is copied to other machines carries its own C++ library, unexported, so that it needs only
# the C library and cannot clash with its host's. Dropping the unused parts lowers that need too.
add_library(LuminalSelfContained INTERFACE)
target_link_options(LuminalSelfContained INTERFACE
  -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections)

# The C API.
add_library(LuminalRuntime SHARED Runtime.cpp)
target_link_libraries(LuminalRuntime PRIVATE LuminalRuntimeCore LuminalSelfContained PUBLIC LuminalBase)
set_target_properties(LuminalRuntime PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# What host functions call once upstream's passes have lowered them.
add_library(LuminalGpuWrappers SHARED GpuWrappers.cpp)
target_link_libraries(LuminalGpuWrappers PRIVATE LuminalRuntimeCore LuminalSelfContained)
set_target_properties(LuminalGpuWrappers PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
install(TARGETS LuminalGpuWrappers LIBRARY DESTINATION lib)
