# Only `./dev lint` installs clang's headers.
if(EXISTS ${LLVM_INCLUDE_DIR}/clang/AST/ASTContext.h)
  add_library(OwnCodeOnly MODULE OwnCodeOnly.cpp)
  target_link_libraries(OwnCodeOnly PRIVATE LuminalBase)
  target_include_directories(OwnCodeOnly SYSTEM PRIVATE ${LLVM_INCLUDE_DIR})
endif()
