# The extensions of the Python package. Its sources are in python/luminal.

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)

function(luminal_find_python_package variable name)
  execute_process(OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])")
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

if(Python_FOUND)
  luminal_find_python_package(pybind11_folder pybind11)
  # DLPack has no wheel of its own, and Debian's is older than version 1. Only its header is used.
  luminal_find_python_package(tvm_ffi_folder tvm_ffi)
endif()
if(NOT pybind11_folder OR NOT tvm_ffi_folder)
  set(level STATUS)
  if(SKBUILD)
    set(level FATAL_ERROR)
  endif()
  message(${level}
    "The Python package needs Python 3.11 or later with its headers, pybind11 and apache-tvm-ffi")
  return()
endif()

add_custom_target(python-package DEPENDS
  luminal-opt luminal-compile luminal-run LuminalEmulator LuminalGpuWrappers LuminalPrivateEmulator
  LuminalReference LuminalRuntime)

# luminal_python_module(<name> <sources>... [LINK <libraries>]) makes the module luminal.<name>.
function(luminal_python_module name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  Python_add_library(${name} MODULE WITH_SOABI ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(${name} SYSTEM PRIVATE ${pybind11_folder}/include)
  target_link_libraries(${name} PRIVATE LuminalBase ${ARG_LINK})
  # With assertions on, this check of every reference count would slow each call.
  target_compile_definitions(${name} PRIVATE PYBIND11_NO_ASSERT_GIL_HELD_INCREF_DECREF)
  luminal_precompile(${name} <pybind11/pybind11.h>)
  # PyTorch and Triton bring their own LLVM, which must not bind to the symbols of our libraries.
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
  add_dependencies(python-package ${name})
endfunction()

luminal_python_module(_runtime
  Runtime/Arguments.cpp Runtime/Bindings.cpp Runtime/DLPack.cpp Runtime/Gil.cpp Runtime/Launcher.cpp
  LINK LuminalChips LuminalRunner)
target_include_directories(_runtime SYSTEM PRIVATE ${tvm_ffi_folder}/include)
target_compile_definitions(_runtime PRIVATE LUMINAL_VERSION="${PROJECT_VERSION}")

# The emulator again, without its name. Once a library called libcuda.so.1 is loaded, the loader
# hands it to everyone in the process who asks for NVIDIA's driver, PyTorch included.
add_library(LuminalPrivateEmulator MODULE $<TARGET_OBJECTS:LuminalEmulator>)
target_link_options(LuminalPrivateEmulator PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/lib/Emulator/Exports.map LINKER:-Bsymbolic)

include(${CMAKE_CURRENT_SOURCE_DIR}/Graph.cmake OPTIONAL)
