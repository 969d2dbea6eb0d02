#include "Table.h"

#include "BlockSource.h"

using namespace mlir;
using luminal::search::ExtensionTable;

ExtensionTable *ExtensionTable::find(MLIRContext *context) {
  auto *dialect = context->getLoadedDialect<LuminalDialect>();
  return dialect ? dialect->getRegisteredInterface<ExtensionTable>() : nullptr;
}

static ExtensionTable &tableOf(MLIRContext &context) {
  auto *dialect = context.getOrLoadDialect<luminal::LuminalDialect>();
  ExtensionTable *table = ExtensionTable::find(&context);
  return table ? *table : dialect->addInterface<ExtensionTable>();
}

static LogicalResult checkName(MLIRContext &context, StringRef kind, StringRef name) {
  if (!name.empty() &&
      llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '-' || c == '_'; }))
    return success();
  return emitError(UnknownLoc::get(&context))
         << "a " << kind << " is called '" << name << "'; expected letters, digits, '-' and '_'";
}

LogicalResult luminal::addRewriteRule(MLIRContext &context, RewriteRule rule) {
  std::string name = rule.name;
  if (failed(checkName(context, "rewrite rule", name)))
    return failure();
  llvm::Expected<search::OutsideRule> parsed = search::parseRule(std::move(rule));
  if (!parsed)
    return emitError(UnknownLoc::get(&context))
           << "rewrite rule '" << name << "': " << toString(parsed.takeError());
  tableOf(context).rules.push_back(std::move(*parsed));
  return success();
}

LogicalResult luminal::search::addBlockOp(MLIRContext &context, BlockOp op, PassManager &prepare) {
  if (failed(checkName(context, "block op", op.name)))
    return failure();
  std::vector<BlockOp> &known = tableOf(context).blockOps;
  if (llvm::any_of(known, [&](const BlockOp &other) { return other.name == op.name; }))
    return search::complainOf(op, UnknownLoc::get(&context)) << "another one has this name";
  if (failed(search::prepareSource(op, prepare)))
    return failure();
  known.push_back(std::move(op));
  return success();
}
