// What the search chose and passed over, in words that outlive the graph. Internal.
//
// A group is a set of values that are stored together, and a kernel is how that is done. The groups
// of repeated layers share a kernel. Numbers index the lists of an `ExplainedFunction`.
#ifndef LUMINAL_FUSION_EXPLANATION_H
#define LUMINAL_FUSION_EXPLANATION_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SourceMgr.h"

namespace luminal::search {

struct SourcePlace {
  mlir::FileLineColLoc location;
  /// What the program's text calls the value there, and the start of that line. Either may be
  /// empty.
  llvm::StringRef name, text;
};

struct ExplainedValue {
  mlir::Location location;
  /// Its own place, and then those of the calls that led there.
  std::vector<SourcePlace> places;
  /// Empty if the user gave it none.
  std::string name;
  std::string op, type;
  /// Of a constant whose elements are all the same.
  std::string number;
  std::vector<int> operands;
  bool isResult = false;
};

struct ExplainedGroup {
  int kernel;
  /// What it stores, what it reads, and all that it computes on the way.
  std::vector<int> roots, inputs, computed;
  /// For a page: the value in each buffer, and pairs of a value and its class in the e-graph.
  std::vector<int> buffers;
  std::vector<std::pair<int, int>> classes;
};

struct ExplainedLaunch {
  std::string schedule;
  /// Why its matmuls, or some of them, do not use the tensor cores.
  std::vector<std::string> withoutTensorCores;
  /// The work that the model counted. Null if it does not know all of it, as for run-time sizes.
  llvm::json::Value counts = nullptr;
};

struct MissedFusion {
  /// Without a partner, `value` is stored where its readers might have recomputed it.
  int value;
  std::optional<int> partner;
  std::string reason;
};

struct ExplainedKernel {
  std::vector<int> groups;
  std::vector<std::string> rules;
  /// Those that matched but might have been unstable, each with its reason.
  std::vector<std::string> refusedRules;
  std::vector<ExplainedLaunch> launches;
  std::string cost;
  /// Modelled. There is no figure for what a library runs.
  std::optional<double> cycles;
  std::vector<MissedFusion> missedFusions;
  /// Its names in the PTX, once `nameKernels` has found them.
  std::vector<std::string> entries;
  /// For a page: the classes of its e-graph.
  llvm::json::Object egraph;
};

struct ExplainedFunction {
  mlir::StringAttr name;
  /// In the program's order.
  std::vector<ExplainedValue> values;
  /// In the order in which they run.
  std::vector<ExplainedGroup> groups;
  std::vector<ExplainedKernel> kernels;
};

struct Explanation {
  /// The program's text, for the names of its values.
  const llvm::SourceMgr *sources = nullptr;
  bool isForPage = false;

  std::string target;
  std::vector<ExplainedFunction> functions;
};

/// Reads the kernels' names off the launches of the compiled module.
void nameKernels(Explanation &explanation, mlir::ModuleOp compiled);

std::string writeText(const Explanation &explanation);

/// A JSON list of each launch's schedule and counts, in the order in which they run.
std::string writeCounts(const Explanation &explanation);

struct ChosenValue {
  size_t function, value;
};

/// The value of that name, with or without its `%`, or on the line of that number.
std::optional<ChosenValue> findValue(const Explanation &explanation, llvm::StringRef nameOrLine);

/// A page that needs no other file. It opens at the e-graph around `chosen`, if that is given.
std::string writePage(const Explanation &explanation, llvm::StringRef title,
                      std::optional<ChosenValue> chosen);

} // namespace luminal::search

#endif // LUMINAL_FUSION_EXPLANATION_H
