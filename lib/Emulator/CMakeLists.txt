# The emulator stands alone: no LLVM, no CUDA headers and no code from the compiler.
add_library(LuminalEmulator SHARED
  Driver/ClusterApi.cpp
  Driver/Device.cpp
  Driver/DeviceApi.cpp
  Driver/GraphApi.cpp
  Driver/KernelApi.cpp
  Driver/MemoryApi.cpp
  Driver/Settings.cpp
  Driver/TensorMapApi.cpp
  Instructions/Approximate.cpp
  Instructions/Assertions.cpp
  Instructions/Bits.cpp
  Instructions/Bulk.cpp
  Instructions/Cluster.cpp
  Instructions/Collective.cpp
  Instructions/Combiners.cpp
  Instructions/Compare.cpp
  Instructions/Convert.cpp
  Instructions/Float.cpp
  Instructions/Integer.cpp
  Instructions/Matrix.cpp
  Instructions/Mbarriers.cpp
  Instructions/Memory.cpp
  Instructions/Numbers.cpp
  Instructions/Opcodes.cpp
  Instructions/WarpgroupMatrix.cpp
  Machine/Access.cpp
  Machine/AsyncCopies.cpp
  Machine/Block.cpp
  Machine/BulkCopies.cpp
  Machine/Cluster.cpp
  Machine/GlobalMemory.cpp
  Machine/Joins.cpp
  Machine/Launch.cpp
  Machine/MatrixDescriptor.cpp
  Machine/Mbarrier.cpp
  Machine/SharedRows.cpp
  Machine/TensorMap.cpp
  Machine/Warp.cpp
  Machine/Warpgroup.cpp
  Ptx/Decoder.cpp
  Ptx/Form.cpp
  Ptx/Lexer.cpp
  Ptx/Module.cpp
  Ptx/Parser.cpp
  Ptx/Symbols.cpp
  Ptx/Syntax.cpp
  Sanitizer/AsyncShadow.cpp
  Sanitizer/Fragments.cpp
  Sanitizer/Hazards.cpp
  Sanitizer/Ordering.cpp
  Sanitizer/ProxyFences.cpp
  Sanitizer/Shadow.cpp
  Sanitizer/Visitors.cpp)
target_link_libraries(LuminalEmulator PRIVATE LuminalBase)
luminal_precompile(LuminalEmulator)
target_include_directories(LuminalEmulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(LuminalEmulator PRIVATE
  -fno-math-errno -fno-semantic-interposition $<$<CONFIG:Release>:-O2>)
target_link_options(LuminalEmulator PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map LINKER:--no-undefined)
set_target_properties(LuminalEmulator PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/emulator
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)

# The loops over lanes are several times faster with AVX2, FMA and F16C.
if(NOT CMAKE_CROSSCOMPILING)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs(
    "int main() { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
    LUMINAL_HOST_HAS_AVX2)
endif()
option(LUMINAL_EMULATOR_AVX2 "Build the emulator for x86-64-v3" ${LUMINAL_HOST_HAS_AVX2})
if(LUMINAL_EMULATOR_AVX2)
  target_compile_options(LuminalEmulator PRIVATE -march=x86-64-v3)
endif()
