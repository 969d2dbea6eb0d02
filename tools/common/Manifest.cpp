#include "Manifest.h"

#include "Report.h"

#include "Luminal/Runtime/Error.h"

#include <algorithm>

namespace luminal::tools {
namespace {

using namespace runtime;

/// A JSON object, written on one line unless its values break it.
class Object {
public:
  Object &add(std::string_view key, const auto &json) {
    text += concat(text.empty() ? "" : separator, '"', key, "\": ", json);
    return *this;
  }
  Object &addText(std::string_view key, std::string_view value) {
    return value.empty() ? *this : add(key, quote(value));
  }
  std::string str() const { return "{" + text + "}"; }

  std::string separator = ", ", text;
};

/// On one line, or with an `indent` an item to a line.
std::string list(const auto &items, const auto &write, const std::string &indent = "") {
  std::string text;
  for (const auto &item : items)
    text.append(text.empty() ? "" : indent.empty() ? ", " : ",").append(indent).append(write(item));
  return "[" + text + "]";
}

std::string listIds(const std::vector<SizeId> &ids) {
  return list(ids, [](SizeId id) { return concat(id); });
}

Object describeType(const TensorType &type) {
  auto size = [](int64_t known) { return known == kDynamicSize ? "null" : concat(known); };
  return Object().addText("type", nameOf(type.element)).add("shape", list(type.shape, size));
}

std::string describe(const Argument &argument) {
  return describeType(argument.type)
      .addText("name", argument.name)
      .addText("place", argument.place)
      .str();
}

std::string describe(const Result &result) {
  Object object = describeType(result.type).add("sizes", listIds(result.sizes));
  if (result.donor)
    object.add("donor", *result.donor);
  return object.addText("place", result.place).str();
}

std::string describe(const SizeOp &op) {
  Object object;
  object.addText("op", kSizeOpNames[static_cast<size_t>(op.opcode)]);
  if (op.opcode == SizeOpcode::Constant)
    object.add("value", op.value);
  else if (op.opcode == SizeOpcode::Dimension)
    object.add("argument", op.value).add("axis", op.axis);
  else
    object.add("of", listIds(op.operands));
  if (op.bits != 64)
    object.add("bits", int{op.bits});
  if (op.checksOverflow)
    object.add("checks_overflow", "true");
  return object.addText("message", op.message).addText("place", op.place).str();
}

std::string describe(const Constant &constant) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex = "\"";
  for (unsigned char byte : constant.data)
    hex.append({kDigits[byte / 16], kDigits[byte % 16]});
  return Object().add("bytes", constant.bytes).add("hex", hex + '"').str();
}

std::string describe(Operand buffer) {
  return Object().add(kBufferKinds[static_cast<size_t>(buffer.kind)], buffer.index).str();
}

std::string describe(const Step &step) {
  if (const auto *copy = std::get_if<Copy>(&step))
    return Object()
        .add("copy", copy->bytes)
        .add("source", describe(copy->source))
        .add("target", describe(copy->target))
        .str();
  const auto &launch = std::get<Launch>(step);
  std::vector<Operand> buffers;
  std::vector<SizeId> sizes;
  for (Operand operand : launch.operands)
    if (operand.kind == Operand::Kind::Size)
      sizes.push_back(operand.index);
    else
      buffers.push_back(operand);
  Object object;
  object.addText("kernel", launch.kernel).add("threadgroups", launch.blocks);
  if (launch.guard)
    object.add("guard", *launch.guard);
  // Metal takes this length only in multiples of 16.
  return object.add("threads", launch.threads)
      .add("threadgroup_bytes", (launch.sharedBytes + 15) / 16 * 16)
      .add("buffers", list(buffers, [](Operand buffer) { return describe(buffer); }))
      .add("sizes", listIds(sizes))
      .str();
}

std::string describe(const HostCheck &check) {
  Object object = Object().add("failed", describe(check.failed));
  if (check.value)
    object.add("value", describe(*check.value));
  return object.addText("message", check.message).addText("place", check.place).str();
}

std::string describe(const Function &function) {
  auto lines = [](const auto &items) {
    return list(items, [](const auto &item) { return describe(item); }, "\n    ");
  };
  Object object{",\n   "};
  object.add("name", quote(function.name))
      .addText("place", function.place)
      .add("arguments", lines(function.arguments))
      .add("results", lines(function.results))
      .add("sizes", lines(function.sizes))
      .add("workspace_bytes", function.workspaceBytes)
      .add("constants", lines(function.constants))
      .add("steps", lines(function.steps));
  if (!function.checks.empty())
    object.add("checks", lines(function.checks));
  return object.str();
}

} // namespace

std::string writeManifest(const Bundle &bundle) {
  auto write = [](const Function &function) { return describe(function); };
  bool hasChecks = std::ranges::any_of(
      bundle.functions, [](const Function &function) { return !function.checks.empty(); });
  return Object{",\n "}
             .addText("format", kManifestFormat)
             .add("version", hasChecks ? kManifestVersionWithChecks : kFirstManifestVersion)
             .addText("chip", bundle.chip)
             .add("cores", bundle.multiprocessors)
             .add("functions", list(bundle.functions, write, "\n  "))
             .str() +
         "\n";
}

} // namespace luminal::tools
