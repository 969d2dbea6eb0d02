// A cuBLASLt for test/tools/test_cublas.py. It launches a kernel on the emulator that computes the
// column-major matmul which its arguments describe, and refuses what the manual forbids. Where the
// arguments leave it a choice, it takes the least accurate. It shares no constant with the runtime.
#include "Luminal/Runtime/Driver.h"
#include "Luminal/Runtime/Error.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <map>

using namespace luminal::runtime;
using luminal::concat;

namespace {

enum Status : uint8_t { Success = 0, InvalidValue = 7, ExecutionFailed = 13, NotSupported = 15 };
enum Type : uint8_t { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum Compute : uint8_t { ComputeF32 = 68, ComputeF64 = 70, ComputeTf32 = 77 };

int liveObjects = 0;

struct Object {
  /// By attribute: its size in bytes, and its value.
  std::map<int, std::pair<size_t, int64_t>> attributes;
  int64_t operator[](int attribute) const { return attributes.at(attribute).second; }
};

enum Attribute : uint8_t {
  // Of an operation.
  ComputeType = 0,
  ScaleType = 1,
  TransposeA = 3,
  TransposeB = 4,
  // Of a layout.
  DataType = 0,
  Rows = 2,
  Columns = 3,
  Leading = 4,
  BatchCount = 5,
  BatchStride = 6,
  // Of a preference. The alignments of B, C and D follow that of A.
  MostWorkspace = 1,
  Reductions = 3,
  AlignmentA = 5,
};

/// What the 64 bytes of a cublasLtMatmulAlgo_t hold here.
struct Algorithm {
  int64_t workspaceBytes, roundsPartialSums;
  std::array<int64_t, 4> alignments;
};

/// The entry point that STAND_IN_FAILS names does so.
bool fails(const char *name) {
  const char *chosen = std::getenv("STAND_IN_FAILS");
  return chosen && std::strcmp(chosen, name) == 0;
}

Status create(const char *name, Object **made, Object object) {
  if (fails(name))
    return ExecutionFailed;
  ++liveObjects;
  *made = new Object(std::move(object));
  return Success;
}

Status destroy(Object *object) {
  --liveObjects;
  delete object;
  return Success;
}

Status set(const char *name, Object *object, int attribute, const void *value, size_t bytes) {
  if (fails(name))
    return ExecutionFailed;
  auto found = object->attributes.find(attribute);
  if (found == object->attributes.end() || found->second.first != bytes)
    return InvalidValue;
  found->second.second = 0;
  std::memcpy(&found->second.second, value, bytes);
  return Success;
}

int64_t bytesOf(int64_t type) { return type == F64 ? 8 : type == F32 ? 4 : 2; }

Status check(const Object &operation, const Object &a, const Object &b, const Object &c,
             const Object &d) {
  for (const Object *matrix : {&a, &b, &d})
    if ((*matrix)[Leading] < (*matrix)[Rows] || (*matrix)[Rows] < 1 || (*matrix)[Columns] < 1 ||
        (*matrix)[BatchCount] != d[BatchCount])
      return InvalidValue;
  bool turnsA = operation[TransposeA] != 0, turnsB = operation[TransposeB] != 0;
  if (a[turnsA ? Columns : Rows] != d[Rows] || b[turnsB ? Rows : Columns] != d[Columns] ||
      a[turnsA ? Rows : Columns] != b[turnsB ? Columns : Rows] || c.attributes != d.attributes)
    return InvalidValue;
  int64_t type = a[DataType], compute = operation[ComputeType];
  bool hasCompute = type == F64 ? compute == ComputeF64
                                : compute == ComputeF32 || (compute == ComputeTf32 && type == F32);
  bool hasResult = d[DataType] == type || (bytesOf(type) == 2 && d[DataType] == F32);
  bool hasScale = operation[ScaleType] == (type == F64 ? F64 : F32);
  return hasCompute && hasResult && hasScale && b[DataType] == type ? Success : NotSupported;
}

/// PTX that loads %x or %y from [%at].
std::string load(int64_t type, bool isTf32, const char *target) {
  if (type == F64)
    return concat("ld.global.f64 ", target, ", [%at];\n");
  std::string text = "ld.global.b32 %word, [%at];\n";
  if (type == F16)
    text = "ld.global.b16 %half, [%at];\ncvt.f32.f16 %word, %half;\n";
  else if (type == BF16)
    text = "ld.global.b16 %half, [%at];\ncvt.u32.u16 %word, %half;\nshl.b32 %word, %word, 16;\n";
  return concat(text, isTf32 ? "and.b32 %word, %word, 0xffffe000;\n" : "", "cvt.f64.f32 ", target,
                ", %word;\n");
}

/// PTX that stores %sum at [%at].
std::string store(int64_t type) {
  if (type == F64)
    return "st.global.f64 [%at], %sum;\n";
  std::string text = "cvt.rn.f32.f64 %word, %sum;\n";
  if (type == F32)
    return text + "st.global.b32 [%at], %word;\n";
  return concat(text, "cvt.rn.", type == F16 ? "f16" : "bf16",
                ".f32 %half, %word;\nst.global.b16 [%at], %half;\n");
}

/// PTX that points %at to an element of the matrix number %batch.
std::string locate(DevicePointer start, const Object &layout, const char *row, const char *column,
                   bool transposed = false) {
  int64_t bytes = bytesOf(layout[DataType]);
  return concat("mad.lo.s64 %at, %batch, ", layout[BatchStride] * bytes, ", ", start, ";\n",
                "mad.lo.s64 %at, ", transposed ? column : row, ", ", bytes, ", %at;\n",
                "mad.lo.s64 %at, ", transposed ? row : column, ", ", layout[Leading] * bytes,
                ", %at;\n");
}

constexpr unsigned kThreads = 32;
constexpr const char *kStartOfKernel = R"(.version 7.0
.target sm_80
.address_size 64
.visible .entry product() {
.reg .pred %p;
.reg .b16 %half;
.reg .b32 %word;
.reg .b64 %at, %i, %j, %k, %batch;
.reg .f64 %x, %y, %sum;
mov.u32 %word, %tid.x;
cvt.u64.u32 %i, %word;
mov.u32 %word, %ctaid.y;
cvt.u64.u32 %j, %word;
mov.u32 %word, %ctaid.z;
cvt.u64.u32 %batch, %word;
mov.u32 %word, %ctaid.x;
mad.wide.u32 %i, %word, 32, %i;
mov.u64 %k, 0;
mov.f64 %sum, 0d0000000000000000;
)";

} // namespace

extern "C" {

int standInLiveObjects() { return liveObjects; }

const char *cublasLtGetStatusName(int status) {
  if (status == ExecutionFailed)
    return "CUBLAS_STATUS_EXECUTION_FAILED";
  return status == NotSupported ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_INVALID_VALUE";
}

int cublasLtCreate(Object **made) { return create(__func__, made, {}); }

int cublasLtMatmulDescCreate(Object **made, int computeType, int scaleType) {
  return create(__func__, made,
                {{{ComputeType, {4, computeType}},
                  {ScaleType, {4, scaleType}},
                  {TransposeA, {4, 0}},
                  {TransposeB, {4, 0}}}});
}

int cublasLtMatrixLayoutCreate(Object **made, int type, int64_t rows, int64_t columns,
                               int64_t leading) {
  return create(__func__, made,
                {{{DataType, {4, type}},
                  {Rows, {8, rows}},
                  {Columns, {8, columns}},
                  {Leading, {8, leading}},
                  {BatchCount, {4, 1}},
                  {BatchStride, {8, 0}}}});
}

int cublasLtMatmulPreferenceCreate(Object **made) {
  Object preference{{{MostWorkspace, {8, 0}}, {Reductions, {4, 7}}}};
  for (int matrix = 0; matrix < 4; ++matrix)
    preference.attributes[AlignmentA + matrix] = {4, 256};
  return create(__func__, made, preference);
}

int cublasLtDestroy(Object *object) { return destroy(object); }
int cublasLtMatmulDescDestroy(Object *object) { return destroy(object); }
int cublasLtMatrixLayoutDestroy(Object *object) { return destroy(object); }
int cublasLtMatmulPreferenceDestroy(Object *object) { return destroy(object); }

int cublasLtMatmulDescSetAttribute(Object *object, int which, const void *value, size_t bytes) {
  return set(__func__, object, which, value, bytes);
}

int cublasLtMatrixLayoutSetAttribute(Object *object, int which, const void *value, size_t bytes) {
  return set(__func__, object, which, value, bytes);
}

int cublasLtMatmulPreferenceSetAttribute(Object *object, int which, const void *value,
                                         size_t bytes) {
  return set(__func__, object, which, value, bytes);
}

int cublasLtMatmulAlgoGetHeuristic(Object *, Object *operation, Object *a, Object *b, Object *c,
                                   Object *d, Object *preference, int, void *results, int *found) {
  if (Status status = fails(__func__) ? ExecutionFailed : check(*operation, *a, *b, *c, *d))
    return status;
  // Schemes 1 and 4 keep partial sums in the result's type.
  Algorithm algorithm{(*preference)[MostWorkspace], (*preference)[Reductions] & 5};
  for (int matrix = 0; matrix < 4; ++matrix)
    algorithm.alignments[matrix] = (*preference)[AlignmentA + matrix];
  std::memset(results, 0, 96);
  std::memcpy(results, &algorithm, sizeof algorithm);
  *found = fails("every algorithm") ? 0 : 1;
  return Success;
}

int cublasLtMatmul(Object *, Object *operation, const void *alpha, DevicePointer a, Object *aLayout,
                   DevicePointer b, Object *bLayout, const void *beta, DevicePointer c,
                   Object *cLayout, DevicePointer d, Object *dLayout, const Algorithm *algorithm,
                   DevicePointer workspace, int64_t workspaceBytes, Handle stream) {
  const Object &op = *operation, &result = *dLayout;
  if (Status status =
          fails(__func__) ? ExecutionFailed : check(op, *aLayout, *bLayout, *cLayout, result))
    return status;
  auto scale = [&](const void *value) {
    return op[ScaleType] == F64 ? *static_cast<const double *>(value)
                                : *static_cast<const float *>(value);
  };
  if (scale(alpha) != 1 || scale(beta) != 0)
    return NotSupported;
  if (workspace % 256 != 0 || workspaceBytes < algorithm->workspaceBytes)
    return InvalidValue;
  const int64_t *alignment = algorithm->alignments.data();
  for (auto [start, layout] : {std::pair(a, aLayout), {b, bLayout}, {c, cLayout}, {d, dLayout}}) {
    int64_t stride = (*layout)[BatchStride] * bytesOf((*layout)[DataType]);
    if ((start | stride) % *alignment++ != 0)
      return InvalidValue;
  }

  bool turnsA = op[TransposeA] != 0, isTf32 = op[ComputeType] == ComputeTf32;
  int64_t type = (*aLayout)[DataType];
  std::string ptx = concat(kStartOfKernel, "setp.ge.u64 %p, %i, ", result[Rows], ";\n@%p ret;\n");
  // It spoils both ends of its workspace.
  if (workspaceBytes > 0)
    ptx += concat("or.b64 %at, %i, %j;\nor.b64 %at, %at, %batch;\nsetp.eq.u64 %p, %at, 0;\n",
                  "mov.u64 %at, ", workspace, ";\n@%p st.global.b32 [%at], -1;\n",
                  "@%p st.global.b32 [%at+", workspaceBytes - 4, "], -1;\n");
  ptx += concat("next:\n", locate(a, *aLayout, "%i", "%k", turnsA), load(type, isTf32, "%x"),
                locate(b, *bLayout, "%k", "%j", op[TransposeB] != 0), load(type, isTf32, "%y"),
                "fma.rn.f64 %sum, %x, %y, %sum;\n", locate(d, result, "%i", "%j"));
  if (algorithm->roundsPartialSums)
    ptx += store(result[DataType]) + load(result[DataType], false, "%sum");
  ptx += concat("add.s64 %k, %k, 1;\nsetp.lt.u64 %p, %k, ", (*aLayout)[turnsA ? Rows : Columns],
                ";\n@%p bra next;\n", store(result[DataType]), "ret;\n}\n");

  static const Driver driver(LUMINAL_EMULATOR);
  // A graph may launch the kernel at any later time, so its module goes with the context.
  Handle module = nullptr, kernel = nullptr;
  driver.moduleLoad(&module, ptx.c_str(), 0, nullptr, nullptr);
  driver.moduleGetFunction(&kernel, module, "product");
  driver.launchKernel(kernel, (result[Rows] + kThreads - 1) / kThreads, result[Columns],
                      result[BatchCount], kThreads, 1, 1, 0, stream, nullptr, nullptr);
  return Success;
}

} // extern "C"
