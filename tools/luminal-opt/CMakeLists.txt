add_executable(luminal-opt luminal-opt.cpp)
target_link_libraries(luminal-opt PRIVATE LuminalPipelines LuminalToolsCommon)
