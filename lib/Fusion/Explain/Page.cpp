// An explanation as one page: JSON, and the script in Page/ that draws it.
#include "Parts.h"

#include "Assets.h"

#include "Luminal/Dialect/Luminal/Source.h"

using namespace mlir;
using llvm::json::Array;
using llvm::json::Object;

namespace luminal::search {
namespace {

constexpr int kDataVersion = 1;

/// A path or a name may be any bytes.
std::string asUnicode(StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

/// Inlined calls repeat their places, so the page has each once.
class PlaceTable {
public:
  int numberOf(const SourcePlace &place) {
    auto [entry, isNew] = numbers.try_emplace(place.location, places.size());
    if (isNew)
      places.push_back(Object{{"at", asUnicode(placeOf(place.location))},
                              {"line", place.location.getLine()},
                              {"name", asUnicode(place.name)},
                              {"text", asUnicode(place.text)}});
    return entry->second;
  }

  Array places;

private:
  DenseMap<Attribute, int> numbers;
};

llvm::json::Value toJson(const ExplainedValue &value, PlaceTable &table) {
  auto places =
      mapToVector(value.places, [&](const SourcePlace &place) { return table.numberOf(place); });
  Object json{{"name", asUnicode(value.name)},
              {"op", value.op},
              {"type", value.type},
              {"operands", value.operands},
              {"places", places}};
  if (!value.number.empty())
    json["number"] = value.number;
  if (value.isResult)
    json["result"] = true;
  return json;
}

llvm::json::Value toJson(const ExplainedGroup &group) {
  Array classes;
  for (auto [value, number] : group.classes)
    classes.push_back(Array{value, number});
  return Object{{"kernel", group.kernel},   {"roots", group.roots},
                {"inputs", group.inputs},   {"computed", group.computed},
                {"buffers", group.buffers}, {"classes", std::move(classes)}};
}

llvm::json::Value toJson(const ExplainedKernel &kernel, const ExplainedFunction &function) {
  Array launches, fusions;
  for (const ExplainedLaunch &launch : kernel.launches)
    launches.push_back(
        Object{{"schedule", launch.schedule}, {"withoutTensorCores", launch.withoutTensorCores}});
  for (const MissedFusion &fusion : kernel.missedFusions)
    fusions.push_back(Object{{"value", fusion.value},
                             {"partner", fusion.partner},
                             {"text", asUnicode(describeFusion(function, fusion))}});
  return Object{{"groups", kernel.groups},
                {"rules", kernel.rules},
                {"refusedRules", kernel.refusedRules},
                {"entries", kernel.entries},
                {"cost", kernel.cost},
                {"cycles", kernel.cycles},
                {"launches", std::move(launches)},
                {"missedFusions", std::move(fusions)},
                {"egraph", Object(kernel.egraph)}};
}

llvm::json::Value toJson(const ExplainedFunction &function, PlaceTable &table) {
  return Object{
      {"name", asUnicode(function.name)},
      {"values", mapToVector(function.values, [&](auto &each) { return toJson(each, table); })},
      {"groups", mapToVector(function.groups, [&](auto &each) { return toJson(each); })},
      {"kernels",
       mapToVector(function.kernels, [&](auto &each) { return toJson(each, function); })}};
}

} // namespace

std::string writePage(const Explanation &explanation, StringRef title,
                      std::optional<ChosenValue> chosen) {
  PlaceTable table;
  Array functions;
  for (const ExplainedFunction &function : explanation.functions)
    functions.push_back(toJson(function, table));
  Object data{{"version", kDataVersion},
              {"title", asUnicode(title)},
              {"target", explanation.target},
              {"functions", std::move(functions)},
              {"places", std::move(table.places)}};
  if (chosen)
    data["chosen"] = Object{{"function", chosen->function}, {"value", chosen->value}};
  std::string json;
  llvm::raw_string_ostream(json) << llvm::json::Value(std::move(data));

  auto [head, body] = StringRef(kMarkup).split("<!-- style -->");
  std::string page = (head + "<style>\n" + kStyle + "</style>" + body).str();
  page += R"(<script id="data" type="application/json">)";
  // Only a `<` can end the element, and JSON has that only in strings.
  for (char c : json)
    page += c == '<' ? "\\u003c" : StringRef(&c, 1);
  return page + "</script>\n<script>\n" + kScript + "</script>\n";
}

} // namespace luminal::search
