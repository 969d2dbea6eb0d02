// Prints the body of one gpu.func.
//
// The IR's integers have no sign and wrap, so they are Metal's unsigned types, and an op that needs
// a sign casts. A short expression with one use stands where it is used; other values get a name.
#ifndef LUMINAL_LIB_TARGET_METAL_PRINTER_H
#define LUMINAL_LIB_TARGET_METAL_PRINTER_H

#include "Helpers.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <set>

namespace luminal::metal {

/// Empty for a type that Metal lacks.
std::string nameOf(mlir::Type type, bool isSigned = false);

struct Expression {
  /// Empty if Metal cannot express it.
  std::string text;
  /// The outermost operator, or empty where no neighbour can pull the text apart.
  llvm::StringRef outermost;
  /// Of a widened integer: the narrow one, which serves as well to advance a pointer.
  std::string narrow;
};

/// What a pointer points into.
struct Buffer {
  std::string name;
  /// With its address space, as in "const device half".
  std::string qualifiedElement;
  mlir::Type element;
};

class Printer {
public:
  explicit Printer(std::set<llvm::StringRef> &helpers) : helpers(helpers) {}

  void bindSize(mlir::Value parameter, const std::string &name) { values[parameter] = {name}; }
  void bindBuffer(mlir::Value pointer, const Buffer &buffer);
  mlir::FailureOr<std::string> printBody(mlir::gpu::GPUFuncOp function) &&;

private:
  // Expressions.cpp: ops without effects.
  const std::string &textOf(mlir::Value value) { return values[value].text; }
  std::string asSigned(mlir::Value value);
  Expression asFloat(mlir::Value value);
  Expression express(mlir::Operation *op);
  Expression expressIntegers(mlir::Operation *op);
  Expression expressFloats(mlir::Operation *op);
  Expression expressCast(mlir::Operation *op);
  Expression expressVector(mlir::LLVM::InsertElementOp last);
  Expression expressAddress(mlir::LLVM::GEPOp advance);
  /// `address` as a pointer to `type`.
  std::string pointerTo(const std::string &type, mlir::Value address);
  std::string elementAt(mlir::Value address, mlir::Type type);

  // Statements.cpp: names, memory and control flow.
  void line(const llvm::Twine &text);
  const std::string &name(mlir::Value value, llvm::StringRef stem = "v");
  void declare(mlir::Value value, const std::string &initial, llvm::StringRef stem = "v");
  mlir::LogicalResult define(mlir::Operation *op);
  mlir::LogicalResult print(mlir::Block &block);
  mlir::LogicalResult print(mlir::Operation *op);
  mlir::LogicalResult print(mlir::scf::ForOp loop);
  mlir::LogicalResult print(mlir::scf::IfOp branch);
  mlir::LogicalResult print(mlir::LLVM::AtomicRMWOp update);
  mlir::LogicalResult print(mlir::gpu::ShuffleOp shuffle);

  std::set<llvm::StringRef> &helpers;
  llvm::DenseMap<mlir::Value, Expression> values;
  llvm::DenseMap<mlir::Value, Buffer> buffers;
  llvm::StringMap<int> namesGiven;
  std::string text;
  int depth = 0;
};

} // namespace luminal::metal

#endif // LUMINAL_LIB_TARGET_METAL_PRINTER_H
