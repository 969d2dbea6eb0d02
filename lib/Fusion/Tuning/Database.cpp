// python/luminal/_tune/schema.sql defines the database, and the view that chooses the recipes.
#include "Luminal/Fusion/Tuning.h"
#include "Luminal/Target/Identity.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FileSystem.h"

#include <sqlite3.h>

using namespace mlir;

namespace luminal::search {
namespace {

constexpr int kApplicationId = 0x4C554D54, kFormatVersion = 1;
constexpr int kMillisecondsToWait = 60000;

constexpr const char *kChoices = R"(
  SELECT kernel, recipe, measured, microseconds FROM choices
  WHERE compiler = ? AND chip = ? AND multiprocessors = ?)";
constexpr const char *kFailures = R"(
  SELECT DISTINCT kernel, recipe, EXISTS (
    SELECT 1 FROM results r
    WHERE (r.compiler, r.chip, r.kernel, r.multiprocessors) = (?1, ?2, d.kernel, ?3))
  FROM dropped d WHERE compiler = ?1 AND chip = ?2)";

using Connection = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

Statement prepare(const Connection &connection, const char *query) {
  sqlite3_stmt *statement = nullptr;
  sqlite3_prepare_v2(connection.get(), query, -1, &statement, nullptr);
  return {statement, sqlite3_finalize};
}

std::string readText(const Statement &row, int column) {
  const auto *text = reinterpret_cast<const char *>(sqlite3_column_text(row.get(), column));
  return text ? text : "";
}

/// Whether the query ran to its end. It takes the compiler, the chip and its multiprocessors.
bool forEachRow(const Connection &connection, const char *query, const Chip &chip,
                function_ref<void(const Statement &)> visit) {
  Statement row = prepare(connection, query);
  if (!row)
    return false;
  sqlite3_bind_text(row.get(), 1, compilerIdentity(), -1, nullptr);
  sqlite3_bind_text(row.get(), 2, chip.name.data(), static_cast<int>(chip.name.size()), nullptr);
  sqlite3_bind_int(row.get(), 3, chip.multiprocessors);
  int status = SQLITE_OK;
  while ((status = sqlite3_step(row.get())) == SQLITE_ROW)
    visit(row);
  return status == SQLITE_DONE;
}

/// Why it is no tuning database that this compiler reads, or nothing.
std::string findProblem(const Connection &connection) {
  Statement header =
      prepare(connection, "SELECT * FROM pragma_application_id, pragma_user_version");
  if (!header || sqlite3_step(header.get()) != SQLITE_ROW)
    return sqlite3_errmsg(connection.get());
  if (sqlite3_column_int(header.get(), 0) != kApplicationId)
    return "luminal-tune did not write it";
  if (sqlite3_column_int(header.get(), 1) != kFormatVersion)
    return "it has format version " + readText(header, 1) + "; expected " +
           std::to_string(kFormatVersion);
  Statement check = prepare(connection, "PRAGMA quick_check(1)");
  if (!check || sqlite3_step(check.get()) != SQLITE_ROW)
    return sqlite3_errmsg(connection.get());
  return readText(check, 0) == "ok" ? "" : "it is damaged";
}

} // namespace

FailureOr<TunedKernels> readTuningDatabase(const std::string &path, const Chip &chip,
                                           Location loc) {
  auto fail = [&](const std::string &why) {
    return emitError(loc) << "cannot read the tuning database '" << path << "': " << why;
  };
  // To SQLite, names such as `:memory:` are not files. A real path is.
  SmallString<128> file;
  if (std::error_code error = llvm::sys::fs::real_path(path, file))
    return fail(error.message());
  if (!llvm::sys::fs::is_regular_file(file))
    return fail("it is not a file");

  // Undoing the work of a writer that was killed takes the right to write. Where there is none,
  // SQLite opens the file for reading.
  sqlite3 *opened = nullptr;
  int status = sqlite3_open_v2(file.c_str(), &opened, SQLITE_OPEN_READWRITE, nullptr);
  Connection connection(opened, sqlite3_close);
  if (status != SQLITE_OK)
    return fail(sqlite3_errstr(status));
  sqlite3_busy_timeout(opened, kMillisecondsToWait);
  if (std::string problem = findProblem(connection); !problem.empty())
    return fail(problem);

  TunedKernels kernels;
  auto addChoice = [&](const Statement &row) {
    kernels[readText(row, 0)] = {.best = TunedRecipe{readText(row, 1),
                                                     sqlite3_column_int(row.get(), 2) != 0,
                                                     sqlite3_column_double(row.get(), 3)},
                                 .wasTried = true};
  };
  auto addFailure = [&](const Statement &row) {
    TunedKernel &kernel = kernels[readText(row, 0)];
    kernel.failed.insert(readText(row, 1));
    kernel.wasTried = sqlite3_column_int(row.get(), 2) != 0;
  };
  if (!forEachRow(connection, kChoices, chip, addChoice) ||
      !forEachRow(connection, kFailures, chip, addFailure))
    return fail(sqlite3_errmsg(opened));
  if (llvm::none_of(kernels, [](const auto &entry) { return entry.second.wasTried; }))
    emitWarning(loc) << "the tuning database '" << path << "' has nothing for " << chip.name
                     << " with " << chip.multiprocessors << " multiprocessors and Luminal "
                     << compilerIdentity();
  return kernels;
}

} // namespace luminal::search
