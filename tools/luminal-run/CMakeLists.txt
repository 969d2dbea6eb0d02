# It links no LLVM. It starts luminal-compile, and opens the emulator and the CPU reference, only
# when a run needs them.
add_executable(luminal-run
  Compile.cpp Devices.cpp Inputs.cpp Metal.cpp ReadManifest.cpp Trace.cpp luminal-run.cpp)
target_link_libraries(luminal-run PRIVATE
  LuminalMetalHost LuminalSelfContained LuminalToolsCommon)
luminal_precompile(luminal-run <filesystem>)
