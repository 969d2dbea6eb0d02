// Flash attention follows from the general rules, so a score modifier and shared heads get it too.
// RUN: luminal-opt %s --luminal-search --mlir-print-local-scope | \
// RUN:   FileCheck %s --implicit-check-not=luminal_tile.kernel --implicit-check-not=tensor.empty

// One kernel, and no buffer but the result.
// CHECK: tensor.empty() : tensor<16x4096x128xbf16>
// CHECK: luminal_tile.kernel {{.*}}rules = [{{.*}}"factor-out-of-sum"{{.*}}"online-sum"{{.*}}]

// Sharing heads costs no division: four query heads are more rows of the same product.
// CHECK-NOT: floordiv
// CHECK: %[[DOTS:.*]] = luminal.sum_reduce
// CHECK-NEXT: %[[SCORES:.*]] = luminal.sin %[[DOTS]]

// Both sums are folded beside the running maximum, with one repair.
// CHECK: %{{.*}}, %{{.*}} = luminal_tile.running_max %[[SCORES]]
// CHECK: luminal.add %[[SCORES]],
// CHECK: %[[WEIGHTS:.*]] = luminal.exp2
// CHECK: luminal.cast %[[WEIGHTS]] : {{.*}} -> tensor<{{[0-9x]+}}bf16,
// CHECK: %[[TERMS:.*]] = luminal.mul
// CHECK: %[[REPAIR:.*]] = luminal.exp2
// CHECK: %[[REPAIRS:.*]] = luminal.expand %[[REPAIR]]
// CHECK: luminal_tile.fold %[[TERMS]] rescale %[[REPAIRS]]
// CHECK: luminal_tile.fold %[[WEIGHTS]] rescale %[[REPAIR]]

// The division by the total has left the second product.
// CHECK: %[[INVERSE:.*]] = luminal.recip
// CHECK: %[[INVERSES:.*]] = luminal.expand %[[INVERSE]]
// CHECK: luminal.mul %{{.*}}, %[[INVERSES]]
// CHECK: luminal_tile.store

!groups = tensor<4x4096x128xbf16>
!heads = tensor<16x4096x128xbf16>
!wide = tensor<16x4096x128xf32>
!scores = tensor<16x4096x4096xf32>
!rows = tensor<16x4096xf32>
!qk_terms = tensor<16x4096x4096x128xf32>
!pv_terms = tensor<16x4096x4096x128xbf16>

func.func private @share(%x: !groups) -> !heads {
  %repeated = luminal.expand %x axes [0, 2, 3] : !groups -> tensor<4x4x4096x128xbf16>
  %heads = luminal.reshape %repeated : tensor<4x4x4096x128xbf16> -> !heads
  return %heads : !heads
}

func.func @main(%q: !heads, %k_groups: !groups, %v_groups: !groups) -> !heads {
  %k = call @share(%k_groups) : (!groups) -> !heads
  %v = call @share(%v_groups) : (!groups) -> !heads
  %q_wide = luminal.cast %q : !heads -> !wide
  %k_wide = luminal.cast %k : !heads -> !wide
  %queries = luminal.expand %q_wide axes [0, 1, 3] : !wide -> !qk_terms
  %keys = luminal.expand %k_wide axes [0, 2, 3] : !wide -> !qk_terms
  %qk = luminal.mul %queries, %keys : !qk_terms
  %dots = luminal.sum_reduce %qk axes [3] : !qk_terms -> !scores
  %scores = luminal.sin %dots : !scores

  %max = luminal.max_reduce %scores axes [2] : !scores -> !rows
  %minus_one = arith.constant dense<-1.0> : !rows
  %negated = luminal.mul %max, %minus_one : !rows
  %offsets = luminal.expand %negated axes [0, 1] : !rows -> !scores
  %shifted = luminal.add %scores, %offsets : !scores
  %weights = luminal.exp2 %shifted : !scores
  %total = luminal.sum_reduce %weights axes [2] : !scores -> !rows
  %inverse = luminal.recip %total : !rows
  %inverses = luminal.expand %inverse axes [0, 1] : !rows -> !scores
  %p_wide = luminal.mul %weights, %inverses : !scores

  %p = luminal.cast %p_wide : !scores -> tensor<16x4096x4096xbf16>
  %shares = luminal.expand %p axes [0, 1, 2] : tensor<16x4096x4096xbf16> -> !pv_terms
  %values = luminal.expand %v axes [0, 2, 3] : !heads -> !pv_terms
  %pv = luminal.mul %shares, %values : !pv_terms
  %out = luminal.sum_reduce %pv axes [2] : !pv_terms -> !heads
  return %out : !heads
}
