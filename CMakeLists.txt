cmake_minimum_required(VERSION 3.25)

# Under pip, Clang is chosen unless the user names a compiler. GCC takes several times as long.
if(SKBUILD AND NOT DEFINED ENV{CXX} AND NOT CMAKE_CXX_COMPILER)
  find_program(LUMINAL_CLANG clang++-22)
  if(LUMINAL_CLANG)
    set(CMAKE_CXX_COMPILER ${LUMINAL_CLANG})
  endif()
endif()

project(Luminal VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR} ${PROJECT_SOURCE_DIR}/cmake)
include(AddLuminal)

# What is installed uses the MLIR that it was built with, wherever that is.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_subdirectory(lib)
add_subdirectory(tools)

# The tools find the libraries relative to themselves.
install(TARGETS luminal-opt luminal-compile luminal-run RUNTIME DESTINATION bin)
install(TARGETS LuminalReference LuminalRuntime LIBRARY DESTINATION lib)
install(TARGETS LuminalEmulator LIBRARY DESTINATION lib/emulator NAMELINK_SKIP)
install(FILES include/Luminal/Runtime/Runtime.h DESTINATION include/Luminal/Runtime)
include(InstallPackage)

option(LUMINAL_TESTS "Build the tests" ON)
if(LUMINAL_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(test)
  add_subdirectory(utils)
endif()
