#include "Manifest.h"

#include "Luminal/Runner/Report.h"

#include <nlohmann/json.hpp>

namespace luminal::tools {
namespace {

using namespace runtime;

/// Without the members that are null or empty text.
Json present(const Json &object) {
  Json kept = Json::object();
  for (const auto &[key, value] : object.items())
    if (!value.is_null() && !(value.is_string() && value.get<std::string>().empty()))
      kept[key] = value;
  return kept;
}

Json optional(const auto &value) { return value ? Json(*value) : Json(); }

Json shapeOf(const TensorType &type) {
  Json shape = Json::array();
  for (int64_t size : type.shape)
    shape.push_back(size == kDynamicSize ? Json() : Json(size));
  return shape;
}

Json describe(const Argument &argument) {
  return present({{"type", nameOf(argument.type.element)},
                  {"shape", shapeOf(argument.type)},
                  {"name", argument.name},
                  {"place", argument.place}});
}

Json describe(const Result &result) {
  return present({{"type", nameOf(result.type.element)},
                  {"shape", shapeOf(result.type)},
                  {"sizes", result.sizes},
                  {"donor", optional(result.donor)},
                  {"place", result.place}});
}

Json describe(const SizeOp &op) {
  Json object{{"op", kSizeOpNames[static_cast<size_t>(op.opcode)]}};
  if (op.opcode == SizeOpcode::Constant)
    object["value"] = op.value;
  else if (op.opcode == SizeOpcode::Dimension)
    object.update({{"argument", op.value}, {"axis", op.axis}});
  else
    object["of"] = op.operands;
  if (op.bits != 64)
    object["bits"] = op.bits;
  if (op.checksOverflow)
    object["checks_overflow"] = true;
  object.update({{"message", op.message}, {"place", op.place}});
  return present(object);
}

Json describe(const Constant &constant) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (unsigned char byte : constant.data)
    hex.append({kDigits[byte / 16], kDigits[byte % 16]});
  return {{"bytes", constant.bytes}, {"hex", std::move(hex)}};
}

Json describe(Operand buffer) {
  return {{kBufferKinds[static_cast<size_t>(buffer.kind)], buffer.index}};
}

Json describe(const Step &step) {
  if (const auto *copy = std::get_if<Copy>(&step))
    return {{"copy", copy->bytes},
            {"source", describe(copy->source)},
            {"target", describe(copy->target)}};
  const auto &launch = std::get<Launch>(step);
  Json buffers = Json::array(), sizes = Json::array();
  for (Operand operand : launch.operands)
    if (operand.kind == Operand::Kind::Size)
      sizes.push_back(operand.index);
    else
      buffers.push_back(describe(operand));
  // Metal takes the length of threadgroup memory only in multiples of 16.
  return present({{"kernel", launch.kernel},
                  {"threadgroups", launch.blocks},
                  {"guard", optional(launch.guard)},
                  {"threads", launch.threads},
                  {"threadgroup_bytes", (launch.sharedBytes + 15) / 16 * 16},
                  {"buffers", buffers},
                  {"sizes", sizes}});
}

Json describe(const HostCheck &check) {
  return present({{"failed", describe(check.failed)},
                  {"value", check.value ? describe(*check.value) : Json()},
                  {"message", check.message},
                  {"place", check.place}});
}

Json describeEach(const auto &items) {
  Json list = Json::array();
  for (const auto &item : items)
    list.push_back(describe(item));
  return list;
}

} // namespace

std::string writeManifest(const Bundle &bundle) {
  int version = kFirstManifestVersion;
  Json functions = Json::array();
  for (const Function &function : bundle.functions) {
    Json &entry = functions.emplace_back(Json{{"name", function.name}});
    entry.update(present({{"place", function.place},
                          {"arguments", describeEach(function.arguments)},
                          {"results", describeEach(function.results)},
                          {"sizes", describeEach(function.sizes)},
                          {"workspace_bytes", function.workspaceBytes},
                          {"constants", describeEach(function.constants)},
                          {"steps", describeEach(function.steps)}}));
    if (!function.checks.empty()) {
      entry["checks"] = describeEach(function.checks);
      version = kManifestVersionWithChecks;
    }
  }
  return toText({{"format", kManifestFormat},
                 {"version", version},
                 {"chip", bundle.chip},
                 {"cores", bundle.multiprocessors},
                 {"functions", std::move(functions)}},
                1);
}

} // namespace luminal::tools
