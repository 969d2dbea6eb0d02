add_library(LuminalCompileMain OBJECT
  Cache.cpp CacheKey.cpp Compile.cpp Flags.cpp Phases.cpp Progress.cpp luminal-compile.cpp)
target_link_libraries(LuminalCompileMain PUBLIC LuminalPipelines LuminalToolsCommon)
target_precompile_headers(LuminalCompileMain REUSE_FROM LuminalPrecompiled)
luminal_tool(luminal-compile luminalCompileMain)
target_link_libraries(luminal-compile PRIVATE LuminalCompileMain)
