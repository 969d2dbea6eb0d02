# How luminal-run and the Python package run a program on the CPU, the emulator or a GPU. No LLVM.
add_library(LuminalRunner STATIC
  Buffer.cpp CpuRunner.cpp EmulatorRunner.cpp Gpu.cpp GpuRunner.cpp Interrupt.cpp Report.cpp
  Runner.cpp Staging.cpp)
find_package(nlohmann_json 3.9 REQUIRED)
target_link_libraries(LuminalRunner PUBLIC LuminalRuntimeCore nlohmann_json::nlohmann_json)
luminal_precompile(LuminalRunner)
target_compile_options(LuminalRunner PRIVATE $<$<CONFIG:Release>:-O2>)
