// A program's file however it was saved, and the user's names and places in it. Internal.
#ifndef LUMINAL_DIALECT_LUMINAL_SOURCE_H
#define LUMINAL_DIALECT_LUMINAL_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace luminal {

/// A copy that MLIR's parser can take: bytecode as it is, and text as UTF-8 without a byte-order
/// mark. It is within the limits of Depth.h. An error is ready to print, with its place.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
decodeSource(llvm::MemoryBufferRef file, const mlir::DialectRegistry &registry);

/// Decodes the file into `sources` and parses it. Null after a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> parseProgram(llvm::MemoryBufferRef file, llvm::SourceMgr &sources,
                                               mlir::MLIRContext &context);

/// "model.mlir:3:8", or empty.
std::string placeOf(mlir::Location location);

/// The argument's `luminal.name`, or empty.
llvm::StringRef argumentName(mlir::FunctionOpInterface function, unsigned index);

} // namespace luminal

#endif // LUMINAL_DIALECT_LUMINAL_SOURCE_H
