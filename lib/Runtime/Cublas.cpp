#include "Luminal/Runtime/Cublas.h"

#include "Luminal/Runtime/Error.h"

#include <cstdlib>
#include <dlfcn.h>
#include <numeric>

namespace luminal::runtime {
namespace {

constexpr int64_t kBufferAlignment = 16, kScratchAlignment = 256;
constexpr const char *kRemedy = "compile it without --use-cublas or a tuning database that "
                                "chooses the library";

void *openLibrary(const Driver &driver) {
  if (const char *path = std::getenv("LUMINAL_CUBLASLT"); path && *path != '\0') {
    if (void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL))
      return library;
    throw Error("cannot load the cuBLASLt that LUMINAL_CUBLASLT names: ", dlerror());
  }
  if (driver.find("luminalEmulatorConfigure"))
    throw Error("the program calls cuBLASLt, which does not run on the emulator; ", kRemedy);
  // One that the process already has, as PyTorch's, is known to suit the driver.
  for (auto [folder, mode] :
       {std::pair("", RTLD_NOLOAD), std::pair("", 0), std::pair("/usr/local/cuda/lib64/", 0)})
    for (int version : {13, 12})
      if (void *library = dlopen(concat(folder, "libcublasLt.so.", version).c_str(),
                                 RTLD_NOW | RTLD_LOCAL | mode))
        return library;
  throw Error("the program calls cuBLASLt, but neither libcublasLt.so.13 nor libcublasLt.so.12 "
              "can be loaded; set LUMINAL_CUBLASLT to the library's path, or ",
              kRemedy);
}

int typeOf(ElementType element) {
  // By `storedAs`, which never changes.
  constexpr std::array kTypes = {cublas::kF64, cublas::kF32, cublas::kF16, cublas::kBF16};
  return kTypes.at(infoOf(element).storedAs);
}

/// What the address of every column is a multiple of.
uint32_t alignmentOf(const Matrix &matrix) {
  int64_t elements = kBufferAlignment / bytesOf(matrix.element);
  for (int64_t step : {matrix.offset, matrix.leading, matrix.batchStride})
    elements = std::gcd(elements, step);
  return static_cast<uint32_t>(elements * bytesOf(matrix.element));
}

DevicePointer startOf(const Matrix &matrix, DevicePointer buffer) {
  return buffer + static_cast<uint64_t>(matrix.offset) * bytesOf(matrix.element);
}

} // namespace

std::string findProblem(const Matmul &matmul) {
  if (!matmul.isWellFormed())
    return "has types or transposes that cuBLASLt lacks";
  if (isEmpty(matmul))
    return "";
  for (int64_t size : {matmul.batch, matmul.m, matmul.n, matmul.k})
    if (size < 0 || size > INT32_MAX)
      return concat("has a size of ", size, "; cuBLASLt takes 0 to ", INT32_MAX);
  for (auto [matrix, rows] : {std::pair(matmul.a, matmul.a.transposed ? matmul.k : matmul.m),
                              std::pair(matmul.b, matmul.b.transposed ? matmul.n : matmul.k),
                              std::pair(matmul.c, matmul.m)}) {
    if (matmul.k > 0 && matrix.leading < rows)
      return concat("has columns of ", rows, " elements that are only ", matrix.leading, " apart");
    if (matmul.k > 0 && (matrix.offset < 0 || matrix.batchStride < 0))
      return "has a negative offset or batch stride";
  }
  return "";
}

void *Cublas::require(const char *name) const {
  void *symbol = dlsym(library, name);
  if (!symbol)
    throw Error("this cuBLASLt has no ", name, "; expected the one of CUDA 12 or later");
  return symbol;
}

void Cublas::check(int status, const char *name) const {
  if (status == 0)
    return;
  const char *text = Entry<cublas::StatusName>{this, "cublasLtGetStatusName"}.function(status);
  throw Error(name, " failed with ", text ? text : concat("status ", status));
}

Cublas::Cublas(const Driver &driver)
    : driver(driver), library(openLibrary(driver)),
      handle(Maker<cublas::Create>{{this, "cublasLtCreate"}, {this, "cublasLtDestroy"}}()) {}

PreparedMatmul::PreparedMatmul(const Cublas &library, const Matmul &matmul)
    : library(library), matmul(matmul) {
  if (matmul.k == 0)
    return;
  bool isDouble = matmul.a.element == ElementType::F64;
  int computeType = matmul.allowTf32 ? cublas::kComputeTf32 : cublas::kComputeF32;
  operation = library.makeOperation(isDouble ? cublas::kComputeF64 : computeType,
                                    isDouble ? cublas::kF64 : cublas::kF32);
  for (auto [attribute, matrix] :
       {std::pair(cublas::kTransposeA, matmul.a), std::pair(cublas::kTransposeB, matmul.b)}) {
    int32_t value = matrix.transposed ? cublas::kTransposed : cublas::kAsStored;
    library.setOperation(operation.get(), attribute, &value, sizeof value);
  }
  a = describe(matmul.a, matmul.m, matmul.k);
  b = describe(matmul.b, matmul.k, matmul.n);
  c = describe(matmul.c, matmul.m, matmul.n);
  chooseAlgorithm();
}

/// A layout is of the matrix as it is stored.
Cublas::Object PreparedMatmul::describe(const Matrix &matrix, int64_t rows, int64_t columns) const {
  if (matrix.transposed)
    std::swap(rows, columns);
  Cublas::Object layout = library.makeLayout(typeOf(matrix.element), rows, columns, matrix.leading);
  if (auto count = static_cast<int32_t>(matmul.batch); count > 1) {
    library.setLayout(layout.get(), cublas::kBatchCount, &count, sizeof count);
    library.setLayout(layout.get(), cublas::kBatchStride, &matrix.batchStride,
                      sizeof matrix.batchStride);
  }
  return layout;
}

/// What is left after aligning it, wherever it lies.
size_t PreparedMatmul::usableScratchBytes() const {
  return std::max<int64_t>(matmul.scratchBytes - kScratchAlignment, 0);
}

void PreparedMatmul::chooseAlgorithm() {
  Cublas::Object preference = library.makePreference();
  auto prefer = [&](int attribute, auto value) {
    library.setPreference(preference.get(), attribute, &value, sizeof value);
  };
  prefer(cublas::kMostScratchBytes, uint64_t{usableScratchBytes()});
  prefer(cublas::kReductionSchemes, cublas::kReduceInComputeType);
  prefer(cublas::kAlignmentA, alignmentOf(matmul.a));
  prefer(cublas::kAlignmentB, alignmentOf(matmul.b));
  prefer(cublas::kAlignmentC, alignmentOf(matmul.c));
  prefer(cublas::kAlignmentD, alignmentOf(matmul.c));
  int found = 0;
  try {
    library.choose(library.handle.get(), operation.get(), a.get(), b.get(), c.get(), c.get(),
                   preference.get(), 1, &choice, &found);
    if (found == 0)
      throw Error(library.choose.name, " found none");
    library.check(choice.status, library.choose.name);
  } catch (const Error &error) {
    throw Error("cuBLASLt has no algorithm for the ", nameOf(matmul.a.element), " matmul with m ",
                matmul.m, ", n ", matmul.n, ", k ", matmul.k, " and batch ", matmul.batch, " (",
                error.what(), "); ", kRemedy);
  }
}

void PreparedMatmul::enqueue(const MatmulBuffers &buffers, Handle stream) const {
  DevicePointer result = startOf(matmul.c, buffers.c);
  // The library's manual does not say what it does with an empty sum.
  if (matmul.k == 0)
    return library.driver.fill(
        result, 0, matmul.batch * matmul.m * matmul.n * bytesOf(matmul.c.element), stream);
  auto multiply = [&](auto one) {
    decltype(one) zero = 0;
    DevicePointer scratch = (buffers.scratch + kScratchAlignment - 1) & -kScratchAlignment;
    library.multiply(library.handle.get(), operation.get(), &one, startOf(matmul.a, buffers.a),
                     a.get(), startOf(matmul.b, buffers.b), b.get(), &zero, result, c.get(), result,
                     c.get(), choice.algorithm.data(), scratch, usableScratchBytes(), stream);
  };
  matmul.a.element == ElementType::F64 ? multiply(1.0) : multiply(1.0F);
}

} // namespace luminal::runtime
