# The whole compiler as one library, so that the libraries inside it are nobody's interface.
add_library(LuminalCompiler SHARED CAPI.cpp Compiler.cpp)
target_link_libraries(LuminalCompiler PUBLIC LuminalMLIR PRIVATE LuminalPipelines)
target_precompile_headers(LuminalCompiler REUSE_FROM LuminalPrecompiled)
set_target_properties(LuminalCompiler PROPERTIES
  DEFINE_SYMBOL "" SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_library(LuminalPlugin MODULE Plugin.cpp)
target_link_libraries(LuminalPlugin PRIVATE LuminalCompiler)
target_precompile_headers(LuminalPlugin REUSE_FROM LuminalPrecompiled)
set_source_files_properties(Plugin.cpp PROPERTIES
  COMPILE_DEFINITIONS LUMINAL_VERSION="${PROJECT_VERSION}")
set_target_properties(LuminalPlugin PROPERTIES DEFINE_SYMBOL "" PREFIX "" INSTALL_RPATH $ORIGIN)

add_custom_target(embedding DEPENDS
  LuminalCompiler LuminalGpuWrappers LuminalPlugin luminal-lsp-server)
