#include "ExportLibraryCall.h"

#include "Luminal/Dialect/Plan/Plan.h"
#include "Luminal/Dialect/Tile/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace luminal::search {

void exportLibraryCall(ImplicitLocOpBuilder &builder, const LibraryCall &call,
                       plan::Modelled modelled, MutableArrayRef<Value> buffers,
                       ValueRange numbers) {
  auto values = [&](std::initializer_list<Index> indices) {
    return llvm::map_to_vector(indices, [&](const Index &index) {
      return tile::buildSize(builder, builder.getLoc(), index, numbers);
    });
  };
  auto layoutOf = [&](const StridedMatrix &matrix) {
    return values({matrix.offset, matrix.leading, matrix.batchStride});
  };
  modelled.cycles /= static_cast<double>(call.products.size());
  for (const PlainProduct &product : call.products) {
    SmallVector<Value> sizes = values({product.batch, product.m, product.n, product.k}),
                       a = layoutOf(product.a), b = layoutOf(product.b), c = layoutOf(product.c);
    Value &result = buffers[product.c.buffer];
    Value scratch =
        tensor::EmptyOp::create(builder, ArrayRef(call.scratchBytes), builder.getI8Type());
    auto op = plan::CublasOp::create(
        builder, TypeRange{result.getType(), scratch.getType()}, sizes[0], sizes[1], sizes[2],
        sizes[3], buffers[product.a.buffer], a, buffers[product.b.buffer], b, result, c, scratch,
        product.a.transposed, product.b.transposed, product.allowTf32);
    plan::setModelled(op, modelled);
    result = op.getResult(0);
  }
}

} // namespace luminal::search
