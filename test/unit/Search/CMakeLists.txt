file(GLOB sources CONFIGURE_DEPENDS *Test.cpp)
luminal_unit_test(SearchTest SOURCES ${sources} LINK LuminalSearch)
target_include_directories(SearchTest PRIVATE ${PROJECT_SOURCE_DIR}/lib/Search)
luminal_precompile(SearchTest <gtest/gtest.h>)
