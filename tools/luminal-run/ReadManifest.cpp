// Reads what tools/common/Manifest.cpp writes.
#include "Manifest.h"
#include "Run.h"

#include "Luminal/Runtime/Error.h"

#include <charconv>
#include <nlohmann/json.hpp>

namespace luminal::tools {
namespace {

using namespace runtime;

template <typename T>
T numberOf(const Json &json) {
  if (!json.is_number_integer() ||
      !(json.is_number_unsigned() ? std::in_range<T>(json.get<uint64_t>())
                                  : std::in_range<T>(json.get<int64_t>())))
    throw Error("a value in the manifest is no integer, or is out of its range");
  return json.get<T>();
}

uint32_t idOf(const Json &json) { return numberOf<uint32_t>(json); }

std::optional<uint32_t> findId(const Json &object, const char *key) {
  return object.contains(key) ? std::optional(idOf(object[key])) : std::nullopt;
}

template <typename T>
std::vector<T> listOf(const Json &json, T (*read)(const Json &)) {
  std::vector<T> items;
  for (const Json &item : json.get_ref<const Json::array_t &>())
    items.push_back(read(item));
  return items;
}

template <typename Enum>
Enum findName(const auto &names, const std::string &name, const char *what) {
  auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw Error("the manifest has the unknown ", what, " '", name, "'");
  return static_cast<Enum>(found - names.begin());
}

int64_t extentOf(const Json &json) {
  auto extent = json.is_null() ? kDynamicSize : numberOf<int64_t>(json);
  if (extent < 0 && !json.is_null())
    throw Error("the manifest has an axis of size ", extent);
  return extent;
}

TensorType readType(const Json &json) {
  std::string name = json.at("type");
  if (std::optional<ElementType> type = findType(name, &ElementInfo::name))
    return {*type, listOf(json.at("shape"), extentOf)};
  throw Error("the manifest has the unknown type '", name, "'");
}

Argument readArgument(const Json &json) {
  return {readType(json), json.value("place", ""), json.value("name", "")};
}

Result readResult(const Json &json) {
  return {readType(json), listOf(json.at("sizes"), idOf), findId(json, "donor"),
          json.value("place", "")};
}

SizeOp readSize(const Json &json) {
  SizeOp op{.opcode = findName<SizeOpcode>(kSizeOpNames, json.at("op"), "op"),
            .bits = json.contains("bits") ? numberOf<uint8_t>(json["bits"]) : uint8_t{64},
            .checksOverflow = json.value("checks_overflow", false),
            .place = json.value("place", ""),
            .message = json.value("message", "")};
  if (op.opcode == SizeOpcode::Constant) {
    op.value = numberOf<int64_t>(json.at("value"));
  } else if (op.opcode == SizeOpcode::Dimension) {
    op.value = idOf(json.at("argument"));
    op.axis = idOf(json.at("axis"));
  } else {
    op.operands = listOf(json.at("of"), idOf);
  }
  return op;
}

Constant readConstant(const Json &json) {
  Constant constant{numberOf<uint64_t>(json.at("bytes"))};
  const auto &hex = json.at("hex").get_ref<const std::string &>();
  for (const char *pair = hex.data(); pair != hex.data() + hex.size(); pair += 2) {
    uint8_t byte = 0;
    if (hex.size() % 2 != 0 || std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2)
      throw Error("a constant in the manifest is not pairs of hexadecimal digits");
    constant.data.push_back(static_cast<char>(byte));
  }
  return constant;
}

Operand readBuffer(const Json &json) {
  if (!json.is_object() || json.size() != 1)
    throw Error("a buffer in the manifest is not an object with one key");
  return {findName<Operand::Kind>(kBufferKinds, json.begin().key(), "buffer"), idOf(json.front())};
}

Step readStep(const Json &json) {
  if (json.contains("copy"))
    return Copy{readBuffer(json.at("source")), readBuffer(json.at("target")), idOf(json["copy"])};
  Launch launch{.kernel = json.at("kernel"),
                .blocks = idOf(json.at("threadgroups")),
                .guard = findId(json, "guard"),
                .threads = idOf(json.at("threads")),
                .sharedBytes = idOf(json.at("threadgroup_bytes")),
                .operands = listOf(json.at("buffers"), readBuffer)};
  for (SizeId size : listOf(json.at("sizes"), idOf))
    launch.operands.push_back({Operand::Kind::Size, size});
  return launch;
}

HostCheck readCheck(const Json &json) {
  return {readBuffer(json.at("failed")),
          json.contains("value") ? std::optional(readBuffer(json["value"])) : std::nullopt,
          json.value("message", ""), json.value("place", "")};
}

Function readFunction(const Json &json) {
  Function function{json.at("name"),
                    json.value("place", ""),
                    listOf(json.at("arguments"), readArgument),
                    listOf(json.at("results"), readResult),
                    listOf(json.at("sizes"), readSize),
                    idOf(json.at("workspace_bytes")),
                    listOf(json.at("constants"), readConstant),
                    listOf(json.at("steps"), readStep),
                    listOf(json.value("checks", Json::array()), readCheck)};
  validate(function);
  return function;
}

Bundle parse(std::string_view text) try {
  Json json = Json::parse(text);
  if (json.value("format", "") != kManifestFormat)
    throw Error("this is not a manifest of Metal kernels");
  if (uint32_t version = idOf(json.at("version"));
      version < kFirstManifestVersion || version > kManifestVersionWithChecks)
    throw Error("the manifest has version ", version, ", but this tool reads versions ",
                kFirstManifestVersion, " to ", kManifestVersionWithChecks,
                "; compile the program again");
  return {.chip = json.at("chip"),
          .multiprocessors = idOf(json.at("cores")),
          .functions = listOf(json.at("functions"), readFunction)};
} catch (const Json::exception &error) {
  throw Error("the manifest is damaged: ", error.what());
}

} // namespace

Bundle readManifest(std::string_view text, const std::string &fileName) {
  return reportingAt(fileName, [&] { return parse(text); });
}

} // namespace luminal::tools
