# Rules, costs and schedules know nothing of MLIR.
add_library(LuminalSearch STATIC
  Axes.cpp Greedy.cpp LibraryCall.cpp Megakernels.cpp Options.cpp OwnSizes.cpp Planner.cpp
  RandomChoices.cpp ShortSizes.cpp Strategy.cpp
  Algebra/Algebra.cpp Algebra/Explore.cpp Algebra/Facts.cpp Algebra/Online.cpp Algebra/Patterns.cpp
  Algebra/Ranges.cpp Algebra/Rules.cpp Algebra/Variance.cpp
  Cost/CostModel.cpp Cost/CountWork.cpp Cost/Price.cpp
  MultiLaunch/Chunks.cpp MultiLaunch/Draft.cpp MultiLaunch/Invariants.cpp MultiLaunch/LookUps.cpp
  MultiLaunch/MultiLaunch.cpp MultiLaunch/Packing.cpp MultiLaunch/PrefixMasks.cpp
  MultiLaunch/Scans.cpp MultiLaunch/SharedOperands.cpp MultiLaunch/Sides.cpp MultiLaunch/Split.cpp
  Scheduling/Candidates.cpp Scheduling/Recipe.cpp Scheduling/ScheduleSpace.cpp
  Scheduling/Scheduler.cpp)
target_include_directories(LuminalSearch PRIVATE .)
target_link_libraries(LuminalSearch PUBLIC LuminalKernel)
luminal_precompile(LuminalSearch)
