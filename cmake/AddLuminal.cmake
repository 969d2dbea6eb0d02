# The few functions that every CMakeLists.txt of the project is written in.

find_program(LUMINAL_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

# Settings of every target, with or without MLIR.
add_library(LuminalBase INTERFACE)
target_include_directories(LuminalBase INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_options(LuminalBase INTERFACE
  $<BUILD_INTERFACE:-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers>)

option(LUMINAL_ENABLE_ASSERTIONS "Keep assert and LLVM_DEBUG in a release build" OFF)
if(LUMINAL_ENABLE_ASSERTIONS)
  target_compile_options(LuminalBase INTERFACE $<BUILD_INTERFACE:-UNDEBUG>)
endif()

# luminal_unless_static(<variable> <libraries>) gives shared libraries to link, which are left out of
# a binary with the property LUMINAL_LINKS_STATICALLY. That one names their archives itself.
function(luminal_unless_static variable)
  list(TRANSFORM ARGN REPLACE ".+" "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:LUMINAL_LINKS_STATICALLY>>>:\\0>")
  set(${variable} ${ARGN} PARENT_SCOPE)
endfunction()

# Settings of the targets that use MLIR.
add_library(LuminalMLIR INTERFACE)
target_include_directories(LuminalMLIR SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
luminal_unless_static(shared_mlir MLIR LLVM)
target_link_libraries(LuminalMLIR INTERFACE LuminalBase ${shared_mlir})
# Compiler code is bound by MLIR's own speed, so a light optimisation level only shortens the build.
target_compile_options(LuminalMLIR INTERFACE $<BUILD_INTERFACE:$<$<CONFIG:Release>:-O1>>)

# MLIR's headers take 20 s a file to parse, and under 1 s once precompiled.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(LuminalPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(LuminalPrecompiled PRIVATE LuminalMLIR)
target_precompile_headers(LuminalPrecompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# luminal_precompile(<target> [<header>...]) for a target without MLIR. The standard headers take
# over a second a file, so precompiling them pays from the third source on.
function(luminal_precompile target)
  target_precompile_headers(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/cmake/PrecompiledStandard.h ${ARGN})
endfunction()

# luminal_tablegen(<target> <file.td under include/Luminal> <output> "<flags>" [<output> "<flags>"]...)
# The outputs land beside the .td file's place in the build tree's include folder.
function(luminal_tablegen target source)
  get_filename_component(folder ${PROJECT_BINARY_DIR}/include/Luminal/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  set(input ${PROJECT_SOURCE_DIR}/include/Luminal/${source})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN name flags)
    separate_arguments(flags)
    add_custom_command(OUTPUT ${folder}/${name}
      COMMAND ${LUMINAL_TBLGEN} ${flags} -I${PROJECT_SOURCE_DIR}/include ${includes} ${input}
              --write-if-changed -o ${folder}/${name} -d ${folder}/${name}.d
      DEPENDS ${input}
      DEPFILE ${folder}/${name}.d
      COMMENT "Generating ${name}")
    list(APPEND outputs ${folder}/${name})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()

# luminal_mlir_library(<name> <sources>... [DEPENDS <tablegen targets>] [LINK <libraries>])
function(luminal_mlir_library name)
  cmake_parse_arguments(ARG "" "" "DEPENDS;LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC LuminalMLIR ${ARG_LINK})
  target_precompile_headers(${name} REUSE_FROM LuminalPrecompiled)
  if(ARG_DEPENDS)
    add_dependencies(${name} ${ARG_DEPENDS})
  endif()
endfunction()
