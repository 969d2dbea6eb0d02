// Prices counted work with the compiler's own model, at rates that the caller chooses. For fit.py.
//
// Each line of input is a request, and gets one line of output:
//   {"chip": "sm_90a", "multiprocessors": 132, "card": "NVIDIA H200",
//    "rates": {"memoryShare": 0.9}, "launches": [{"work": {...}, "scopes": [...]}]}
//   {"nanoseconds": [...]}, or {"error": "..."}
// Rates that a request leaves out are the chip's own.
#include "Luminal/Fusion/WorkJson.h"
#include "Luminal/Search/Cost/Price.h"
#include "Luminal/Target/Rates.h"

#include <iostream>
#include <map>

using namespace luminal;
namespace json = llvm::json;

namespace {

const std::map<std::string, double Rates::*> &ratesByName() {
  static const std::map<std::string, double Rates::*> rates = {
#define LUMINAL_RATE(name, value) {#name, &Rates::name},
#include "Luminal/Target/Rates.def"
  };
  return rates;
}

struct Launch {
  search::Work work;
  std::vector<search::Scope> scopes;
};

struct Request {
  std::string chip, card;
  int multiprocessors = 0;
  std::map<std::string, double> rates;
  std::vector<Launch> launches;
};

bool fromJSON(const json::Value &value, Launch &launch, json::Path path) {
  json::ObjectMapper fields(value, path);
  if (!fields || !fields.map("work", launch.work) || !fields.map("scopes", launch.scopes))
    return false;
  if (launch.scopes.empty())
    path.report("expected at least one scope");
  return !launch.scopes.empty();
}

bool fromJSON(const json::Value &value, Request &request, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("chip", request.chip) && fields.map("card", request.card) &&
         fields.map("multiprocessors", request.multiprocessors) &&
         fields.map("rates", request.rates) && fields.map("launches", request.launches);
}

json::Value refuse(std::string reason) { return json::Object{{"error", std::move(reason)}}; }

json::Value answer(const std::string &line) {
  llvm::Expected<Request> request = json::parse<Request>(line, "request");
  if (!request)
    return refuse(llvm::toString(request.takeError()));
  std::optional<Chip> chip = findChip(request->chip, request->multiprocessors);
  if (!chip)
    return refuse(unknownChipMessage(request->chip));
  chip = findCard(*chip, request->card);
  if (!chip)
    return refuse("lib/Target/Chip.cpp has no card '" + request->card + "' of " + request->chip);
  Rates rates = *chip->rates;
  chip->rates = &rates;
  for (const auto &[name, value] : request->rates) {
    if (!ratesByName().contains(name))
      return refuse("there is no rate '" + name + "'");
    rates.*ratesByName().at(name) = value;
  }
  json::Array times;
  for (const Launch &launch : request->launches)
    times.push_back(priceOf(launch.work, launch.scopes, *chip).cycles / chip->gigahertz);
  return json::Object{{"nanoseconds", std::move(times)}};
}

} // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);)
    (llvm::outs() << answer(line) << "\n").flush();
}
