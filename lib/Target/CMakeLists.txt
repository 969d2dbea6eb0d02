set(patterns)
foreach(part Conversion Dialect Fusion Kernel Megakernel Pipelines Search Support Target Transforms)
  list(APPEND patterns ${PROJECT_SOURCE_DIR}/lib/${part}/*.cpp ${PROJECT_SOURCE_DIR}/lib/${part}/*.h
       ${PROJECT_SOURCE_DIR}/include/Luminal/${part}/*.h ${PROJECT_SOURCE_DIR}/include/Luminal/${part}/*.td
       ${PROJECT_SOURCE_DIR}/lib/${part}/*.def ${PROJECT_SOURCE_DIR}/include/Luminal/${part}/*.def)
endforeach()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
add_custom_command(OUTPUT Identity.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=Identity.cpp -DVERSION=${PROJECT_VERSION} "-DSOURCES=${sources}"
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteIdentity.cmake
  DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/cmake/WriteIdentity.cmake
  COMMENT "Hashing the compiler's sources" VERBATIM)
add_library(LuminalIdentity STATIC ${CMAKE_CURRENT_BINARY_DIR}/Identity.cpp)
target_link_libraries(LuminalIdentity PUBLIC LuminalBase)

add_library(LuminalChips STATIC Chip.cpp MatrixInstructions.cpp)
target_link_libraries(LuminalChips PUBLIC LuminalBase)

# Both are optional, and variables of the same names in the environment override them at run time.
set(toolkits ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda /usr/lib/nvidia-cuda-toolkit)
find_program(LUMINAL_PTXAS ptxas PATHS ${toolkits} PATH_SUFFIXES bin
  DOC "NVIDIA's assembler. With it, a bundle holds a cubin beside its PTX.")
if(LUMINAL_PTXAS)
  file(REAL_PATH ${LUMINAL_PTXAS} ptxas)
  get_filename_component(toolkit ${ptxas}/../.. ABSOLUTE)
endif()
find_file(LUMINAL_LIBDEVICE libdevice.10.bc PATHS ${toolkit} ${toolkits}
  PATH_SUFFIXES nvvm/libdevice libdevice
  DOC "NVIDIA's math library, for sin, mod, and exp2 and log2 in f64.")

luminal_mlir_library(LuminalTarget Bundle.cpp Cubin.cpp Ptx.cpp
  Metal/Expressions.cpp Metal/Metal.cpp Metal/Statements.cpp
  LINK LuminalChips LuminalDialect LuminalPlanDialect LuminalRuntimeCore LuminalTileDialect)
foreach(variable LUMINAL_PTXAS LUMINAL_LIBDEVICE)
  set(path "")
  if(${variable})
    set(path ${${variable}})
  endif()
  target_compile_definitions(LuminalTarget PRIVATE ${variable}="${path}")
endforeach()
