luminal_mlir_library(LuminalFusion
  Export.cpp ExportBlockPlan.cpp ExportLibraryCall.cpp FormKernels.cpp Graph.cpp Grouping.cpp Import.cpp MemoryOrder.cpp
  Partition.cpp  Places.cpp PlanWriter.cpp
  Explain/Classes.cpp Explain/Counts.cpp Explain/Explain.cpp Explain/Launches.cpp Explain/Page.cpp
  Explain/Remarks.cpp Explain/Text.cpp Explain/Values.cpp Explain/WorkJson.cpp
  Extensions/BlockSites.cpp Extensions/BlockSource.cpp Extensions/ExportBlockOp.cpp
  Extensions/Formula.cpp Extensions/Rewrite.cpp Extensions/Table.cpp
  Tuning/CandidatePrograms.cpp Tuning/Database.cpp
  LINK LuminalIdentity LuminalPlanDialect LuminalSearch LuminalTileDialect)
target_include_directories(LuminalFusion PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
find_package(SQLite3 3.25 REQUIRED)
luminal_unless_static(shared_sqlite SQLite::SQLite3)
target_link_libraries(LuminalFusion PRIVATE ${shared_sqlite})

# The page's files become strings of the compiler.
foreach(file Page.html Page.css Layout.js Drawing.js Views.js Panels.js Page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Explain/Page/${file})
  file(READ Explain/Page/${file} text)
  if(file MATCHES "js$")
    string(APPEND script "${text}")
  else()
    string(REPLACE "Page." "" kind ${file})
    set(${kind} "${text}")
  endif()
endforeach()
configure_file(Explain/Page/Assets.h.in Assets.h @ONLY)
