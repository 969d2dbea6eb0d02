#include "Luminal/Runtime/Runtime.h"

#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"
#include "Luminal/Runtime/Program.h"

#include <cstring>

using namespace luminal;
using namespace luminal::runtime;

static_assert(kMaxRank == LUMINAL_MAX_RANK);

struct LuminalProgram {
  LuminalProgram(const char *bundlePath, const char *name, const char *driverPath)
      : bundle(readBundle(readFile(bundlePath), bundlePath)), function(bundle.findFunction(name)),
        driver(driverPath), device(driver) {
    Device::Scope scope(device);
    program = std::make_unique<Program>(device, bundle, function);
  }

  Bundle bundle;
  const Function &function;
  Driver driver;
  Device device;
  std::unique_ptr<Program> program;
};

namespace {

thread_local std::string lastError;

template <typename Body>
LuminalStatus guarded(Body body) {
  try {
    body();
    return LuminalOk;
  } catch (const std::exception &error) {
    lastError = error.what();
    return LuminalFailed;
  }
}

void requirePointer(const auto *pointer, const char *name) {
  if (!pointer)
    throw Error("'", name, "' is null");
}

const Driver &systemDriver() {
  static const Driver driver("");
  return driver;
}

/// Upstream's wrappers leave a host function's thread without a context, and use the primary one.
Device deviceHolding(DevicePointer address) {
  const Driver &driver = systemDriver();
  Handle current = nullptr;
  driver.init(0);
  driver.contextGetCurrent(&current);
  std::optional<int> ordinal;
  if (!current && address != 0)
    driver.pointerGetAttribute(&ordinal.emplace(), Driver::kDeviceOfPointer, address);
  return Device(driver, ordinal);
}

ElementType elementOf(int32_t type) {
  if (std::optional<ElementType> found = findType(type, &ElementInfo::storedAs))
    return *found;
  throw Error("a tensor has the unknown element type ", type);
}

TensorType typeOf(const LuminalTensor &tensor) {
  if (tensor.rank < 0 || tensor.rank > LUMINAL_MAX_RANK)
    throw Error("a tensor has rank ", tensor.rank, "; expected 0 to ", LUMINAL_MAX_RANK);
  return {elementOf(tensor.elementType), Shape(tensor.shape, tensor.shape + tensor.rank)};
}

LuminalTensor describe(const TensorType &type, uint64_t data) {
  if (type.shape.size() > LUMINAL_MAX_RANK)
    throw Error(type.str(), " has more than ", LUMINAL_MAX_RANK, " axes");
  LuminalTensor tensor{data, infoOf(type.element).storedAs,
                       static_cast<int32_t>(type.shape.size())};
  std::ranges::copy(type.shape, tensor.shape);
  return tensor;
}

CallSizes checkCall(const LuminalProgram *program, const LuminalTensor *arguments,
                    int32_t argumentCount, const LuminalTensor *results, int32_t resultCount) {
  requirePointer(program, "program");
  const Function &function = program->function;
  checkArgumentCount(function, argumentCount);
  if (resultCount != std::ssize(function.results))
    throw Error::at(function.place, "@", function.name, " has ",
                    counted(function.results.size(), "result"), ", but got ", resultCount);
  if (resultCount > 0)
    requirePointer(results, "results");
  std::vector<Shape> shapes;
  for (int32_t i = 0; i < argumentCount; ++i) {
    requirePointer(arguments, "arguments");
    TensorType given = typeOf(arguments[i]);
    const Argument &argument = function.arguments[i];
    if (given.element != argument.type.element)
      throw Error::at(argument.place, "argument ", i, " of @", function.name, " is ",
                      argument.type.str(), ", but its input is ", given.str());
    shapes.push_back(std::move(given.shape));
  }
  return computeSizes(function, shapes);
}

} // namespace

const char *luminalLastError() { return lastError.c_str(); }

LuminalStatus luminalLoad(const char *bundlePath, const char *function, const char *driverPath,
                          LuminalProgram **program) {
  return guarded([&] {
    requirePointer(program, "program");
    *program = nullptr;
    requirePointer(bundlePath, "bundlePath");
    *program =
        new LuminalProgram(bundlePath, function ? function : "", driverPath ? driverPath : "");
  });
}

void luminalUnload(LuminalProgram *program) {
  if (!program)
    return;
  guarded([&] {
    Device::Scope scope(program->device);
    program->program.reset();
  });
  delete program;
}

int32_t luminalArgumentCount(const LuminalProgram *program) {
  return program ? static_cast<int32_t>(program->function.arguments.size()) : 0;
}

int32_t luminalResultCount(const LuminalProgram *program) {
  return program ? static_cast<int32_t>(program->function.results.size()) : 0;
}

LuminalStatus luminalDescribeArgument(const LuminalProgram *program, int32_t index,
                                      LuminalTensor *argument) {
  return guarded([&] {
    requirePointer(program, "program");
    requirePointer(argument, "argument");
    if (index < 0 || index >= luminalArgumentCount(program))
      throw Error("@", program->function.name, " has no argument ", index);
    *argument = describe(program->function.arguments[index].type, 0);
  });
}

const char *luminalArgumentName(const LuminalProgram *program, int32_t index) {
  if (index < 0 || index >= luminalArgumentCount(program))
    return nullptr;
  const std::string &name = program->function.arguments[index].name;
  return name.empty() ? nullptr : name.c_str();
}

LuminalStatus luminalInferResults(const LuminalProgram *program, const LuminalTensor *arguments,
                                  int32_t argumentCount, LuminalTensor *results,
                                  int32_t resultCount, int64_t *workspaceBytes) {
  return guarded([&] {
    CallSizes sizes = checkCall(program, arguments, argumentCount, results, resultCount);
    for (int32_t i = 0; i < resultCount; ++i) {
      std::optional<uint32_t> donor = program->function.results[i].donor;
      results[i] = describe(sizes.results[i], donor ? arguments[*donor].data : 0);
    }
    if (workspaceBytes)
      *workspaceBytes = sizes.workspaceBytes;
  });
}

LuminalStatus luminalRun(LuminalProgram *program, const LuminalTensor *arguments,
                         int32_t argumentCount, const LuminalTensor *results, int32_t resultCount,
                         uint64_t workspace, int64_t workspaceBytes, void *stream) {
  return guarded([&] {
    CallSizes sizes = checkCall(program, arguments, argumentCount, results, resultCount);
    if (workspace != 0 && workspaceBytes < sizes.workspaceBytes)
      throw Error("the workspace has ", workspaceBytes, " bytes, but these sizes need ",
                  sizes.workspaceBytes);
    CallBuffers buffers{.workspace = workspace};
    for (int32_t i = 0; i < argumentCount; ++i)
      buffers.arguments.push_back(arguments[i].data);
    for (int32_t i = 0; i < resultCount; ++i) {
      TensorType given = typeOf(results[i]);
      if (given.element != sizes.results[i].element || given.shape != sizes.results[i].shape)
        throw Error::at(program->function.results[i].place, "result ", i, " is ",
                        sizes.results[i].str(), ", but its buffer is ", given.str());
      buffers.results.push_back(results[i].data);
    }
    Device::Scope scope(program->device);
    program->program->run(sizes, std::move(buffers), stream);
  });
}

LuminalStatus luminalAwaitDefaultStream(uint64_t address) {
  return guarded([&] {
    Device device = deviceHolding(address);
    Device::Scope scope(device);
    device.driver.streamSynchronize(nullptr);
  });
}

LuminalStatus luminalEncodeTensorMap(void *map, uint64_t address, int32_t elementBytes,
                                     int32_t rank, const int64_t *sizes, const int64_t *strides,
                                     const int64_t *box, int32_t swizzleBytes) {
  return luminalEncodeIm2colMap(map, address, elementBytes, rank, sizes, strides, box, swizzleBytes,
                                nullptr);
}

LuminalStatus luminalEncodeIm2colMap(void *map, uint64_t address, int32_t elementBytes,
                                     int32_t rank, const int64_t *sizes, const int64_t *strides,
                                     const int64_t *box, int32_t swizzleBytes,
                                     const int64_t *walks) {
  return guarded([&] {
    requirePointer(map, "map");
    requirePointer(sizes, "sizes");
    requirePointer(strides, "strides");
    requirePointer(box, "box");
    bool rounds = elementBytes == LUMINAL_TF32_ELEMENTS;
    TensorView view{.elementBytes = rounds ? 4 : elementBytes,
                    .rank = static_cast<size_t>(rank),
                    .swizzleBytes = swizzleBytes,
                    .roundsToTf32 = rounds};
    if (view.rank < 1 || view.rank > kMaxTensorMapRank)
      throw Error("a tensor map has ", rank, " axes; expected 1 to ", kMaxTensorMapRank);
    std::copy_n(sizes, rank, view.sizes.begin());
    std::copy_n(strides, rank, view.strides.begin());
    std::copy_n(box, rank, view.box.begin());
    if (walks)
      view.setWalks(walks);
    if (std::string problem = view.findProblem(); !problem.empty())
      throw Error("a tensor map ", problem);
    Device device = deviceHolding(address);
    Device::Scope scope(device);
    EncodedTensorMap encoded = encodeTensorMap(device.driver, address, view);
    std::memcpy(map, &encoded, sizeof encoded);
  });
}

LuminalStatus luminalCallCublas(uint64_t a, uint64_t b, uint64_t c, uint64_t scratch,
                                int64_t scratchBytes, const int64_t *sizes, const int64_t *layouts,
                                int32_t factorType, int32_t resultType, int32_t transposeA,
                                int32_t transposeB, int32_t allowTf32) {
  return guarded([&] {
    requirePointer(sizes, "sizes");
    requirePointer(layouts, "layouts");
    auto matrixOf = [](int32_t type, int32_t transposed, const int64_t *layout) {
      return Matrix{elementOf(type), transposed != 0, layout[0], layout[1], layout[2]};
    };
    Matmul matmul{sizes[0],
                  sizes[1],
                  sizes[2],
                  sizes[3],
                  matrixOf(factorType, transposeA, layouts),
                  matrixOf(factorType, transposeB, layouts + 3),
                  matrixOf(resultType, 0, layouts + 6),
                  allowTf32 != 0,
                  scratchBytes};
    if (std::string problem = findProblem(matmul); !problem.empty())
      throw Error("the matmul ", problem);
    if (isEmpty(matmul))
      return;
    Device device = deviceHolding(c);
    Device::Scope scope(device);
    Cublas library(device.driver);
    PreparedMatmul(library, matmul).enqueue({a, b, c, scratch}, nullptr);
    device.driver.streamSynchronize(nullptr);
  });
}
