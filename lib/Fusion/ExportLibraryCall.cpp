#include "Export.h"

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
  modelled.cycles /= static_cast<double>(call.matmuls.size());
  for (const PlainMatmul &matmul : call.matmuls) {
    SmallVector<Value> sizes = values({matmul.batch, matmul.m, matmul.n, matmul.k}),
                       a = layoutOf(matmul.a), b = layoutOf(matmul.b), c = layoutOf(matmul.c);
    Value &result = buffers[matmul.c.buffer];
    Value scratch =
        tensor::EmptyOp::create(builder, ArrayRef(call.scratchBytes), builder.getI8Type());
    auto op = plan::CublasOp::create(
        builder, TypeRange{result.getType(), scratch.getType()}, sizes[0], sizes[1], sizes[2],
        sizes[3], buffers[matmul.a.buffer], a, buffers[matmul.b.buffer], b, result, c, scratch,
        matmul.a.transposed, matmul.b.transposed, matmul.allowTf32);
    plan::setModelled(op, modelled);
    result = op.getResult(0);
  }
}

} // namespace luminal::search
