add_executable(luminal-price luminal-price.cpp)
target_link_libraries(luminal-price PRIVATE LuminalFusion)
