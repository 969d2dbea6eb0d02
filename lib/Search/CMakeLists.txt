# Rules, costs and schedules know nothing of MLIR.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(LuminalSearch STATIC ${sources})
target_include_directories(LuminalSearch PRIVATE .)
target_link_libraries(LuminalSearch PUBLIC LuminalKernel)
luminal_precompile(LuminalSearch)
