// Matmuls through cuBLASLt, opened with dlopen. Internal.
#ifndef LUMINAL_RUNTIME_CUBLAS_H
#define LUMINAL_RUNTIME_CUBLAS_H

#include "Luminal/Runtime/CublasApi.h"
#include "Luminal/Runtime/Matmul.h"

#include <memory>

namespace luminal::runtime {

/// The library, and a handle of it in the current context.
class Cublas {
public:
  /// Opens the file that LUMINAL_CUBLASLT names, or else the system's. Throws if there is none.
  explicit Cublas(const Driver &driver);
  Cublas(const Cublas &) = delete;
  Cublas &operator=(const Cublas &) = delete;

private:
  friend class PreparedMatmul;
  using Object = std::shared_ptr<void>;

  /// An entry point, which throws unless it succeeds.
  template <typename Function>
  struct Entry {
    const Cublas *owner;
    const char *name;
    Function *function = reinterpret_cast<Function *>(owner->require(name));
    void operator()(auto... arguments) const { owner->check(function(arguments...), name); }
  };
  /// An entry point that makes an object, and the one that destroys it.
  template <typename Function>
  struct Maker {
    Entry<Function> create;
    Entry<cublas::Destroy> destroy;
    Object operator()(auto... arguments) const {
      Handle made = nullptr;
      create(&made, arguments...);
      return {made, destroy.function};
    }
  };
  void *require(const char *name) const;
  void check(int status, const char *name) const;

  const Driver &driver;
  /// It stays loaded, as the driver does.
  void *library;
  Maker<cublas::CreateOperation> makeOperation{{this, "cublasLtMatmulDescCreate"},
                                               {this, "cublasLtMatmulDescDestroy"}};
  Maker<cublas::CreateLayout> makeLayout{{this, "cublasLtMatrixLayoutCreate"},
                                         {this, "cublasLtMatrixLayoutDestroy"}};
  Maker<cublas::Create> makePreference{{this, "cublasLtMatmulPreferenceCreate"},
                                       {this, "cublasLtMatmulPreferenceDestroy"}};
  Entry<cublas::SetAttribute> setOperation{this, "cublasLtMatmulDescSetAttribute"},
      setLayout{this, "cublasLtMatrixLayoutSetAttribute"},
      setPreference{this, "cublasLtMatmulPreferenceSetAttribute"};
  Entry<cublas::Choose> choose{this, "cublasLtMatmulAlgoGetHeuristic"};
  Entry<cublas::Multiply> multiply{this, "cublasLtMatmul"};
  Object handle;
};

/// The starts of a matmul's buffers, each aligned to 16 bytes.
struct MatmulBuffers {
  DevicePointer a, b, c, scratch;

  bool operator==(const MatmulBuffers &) const = default;
};

/// A matmul with its algorithm chosen. No address has a say in that, so the bits are repeatable.
class PreparedMatmul {
public:
  /// The matmul must not be empty or have a problem. `library` must outlive this.
  PreparedMatmul(const Cublas &library, const Matmul &matmul);

  void enqueue(const MatmulBuffers &buffers, Handle stream) const;

private:
  Cublas::Object describe(const Matrix &matrix, int64_t rows, int64_t columns) const;
  void chooseAlgorithm();
  size_t usableScratchBytes() const;

  const Cublas &library;
  Matmul matmul;
  Cublas::Object operation, a, b, c;
  cublas::Choice choice{};
};

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_CUBLAS_H
