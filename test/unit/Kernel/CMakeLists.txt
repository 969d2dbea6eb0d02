luminal_unit_test(KernelTest SOURCES BlockPlanTest.cpp IndexTest.cpp LayoutTest.cpp TensorCopyTest.cpp
  LINK LuminalKernel)
luminal_precompile(KernelTest <gtest/gtest.h>)
