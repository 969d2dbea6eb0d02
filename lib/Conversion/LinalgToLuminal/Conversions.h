// The rules of --convert-linalg-to-luminal. Each gives no results for an op that is not its own.
#ifndef LUMINAL_CONVERSION_LINALGTOLUMINAL_CONVERSIONS_H
#define LUMINAL_CONVERSION_LINALGTOLUMINAL_CONVERSIONS_H

#include "Luminal/Frontend/Importer.h"

namespace luminal::frontend {

Results convertLinalgOp(mlir::Operation *op, Importer &importer);
Results convertTensorOp(mlir::Operation *op, Importer &importer);

} // namespace luminal::frontend

#endif // LUMINAL_CONVERSION_LINALGTOLUMINAL_CONVERSIONS_H
