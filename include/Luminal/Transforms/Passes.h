// The passes from a graph of primitives to kernels that are ready for the GPU dialect.
#ifndef LUMINAL_TRANSFORMS_PASSES_H
#define LUMINAL_TRANSFORMS_PASSES_H

#include "Luminal/Support/CompileOptions.h"
#include "mlir/Pass/Pass.h"

namespace luminal {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Luminal/Transforms/Passes.h.inc"

namespace search {
struct Explanation;
} // namespace search

/// It adds to `explanation` unless that is null.
std::unique_ptr<mlir::Pass> createLuminalFormKernels(const CompileOptions &options,
                                                     bool alwaysOnline,
                                                     search::Explanation *explanation);

/// The compiler's options, as options of `Owner`, which is a pass or a pipeline's options.
template <typename Owner>
class DeclaredOptions {
public:
  explicit DeclaredOptions(Owner &owner, const CompileOptions &initial = {}) {
    forEachOption(initial, [&]<typename T>(const T &value, OptionInfo info) {
      options.push_back(std::make_shared<Option<T>>(owner, info.name, llvm::cl::desc(info.help),
                                                    llvm::cl::init(value)));
    });
  }

  CompileOptions read() const {
    CompileOptions values;
    const std::shared_ptr<void> *next = options.data();
    forEachOption(values, [&]<typename T>(T &value, OptionInfo) {
      value = static_cast<Option<T> *>(next++->get())->getValue();
    });
    return values;
  }

private:
  template <typename T>
  using Option = typename Owner::template Option<T>;
  std::vector<std::shared_ptr<void>> options;
};

} // namespace luminal

#endif // LUMINAL_TRANSFORMS_PASSES_H
