#include "Series.h"

#include <mutex>
#include <numbers>

namespace luminal::frontend {

using Coefficients = std::vector<long double>;

/// In the Chebyshev basis of the interval.
static Coefficients chebyshevSeries(long double (*function)(long double), long double middle,
                                    long double radius, double tolerance) {
  constexpr int kPoints = 48;
  Coefficients series(kPoints);
  long double least = kInfinity;
  for (int point = 0; point < kPoints; ++point) {
    long double angle = std::numbers::pi_v<long double> * (point + 0.5L) / kPoints;
    long double value = function(middle + radius * std::cos(angle));
    least = std::min(least, std::abs(value));
    for (int degree = 0; degree < kPoints; ++degree)
      series[degree] += value * std::cos(degree * angle) * (degree == 0 ? 1 : 2) / kPoints;
  }
  // What long double itself gets wrong must not add up to the tolerance.
  auto isNoise = [&](long double term) { return std::abs(term) < least * tolerance / 8; };
  while (series.size() > 2 && isNoise(series.back()))
    series.pop_back();
  for (long double dropped = 0;
       series.size() > 2 && (dropped += std::abs(series.back())) < least * tolerance;)
    series.pop_back();
  return series;
}

/// The series in powers of x, where its own variable is `scale * x + shift`.
static Coefficients inPowers(const Coefficients &series, long double scale, long double shift) {
  size_t count = series.size();
  Coefficients powers(count), previous(count), current(count);
  current[0] = 1;
  for (size_t degree = 0; degree < count; ++degree) {
    Coefficients next(count);
    for (size_t power = 0; power < count; ++power) {
      powers[power] += series[degree] * current[power];
      long double times = shift * current[power] + (power > 0 ? scale * current[power - 1] : 0);
      next[power] = degree == 0 ? times : 2 * times - previous[power];
    }
    previous = std::exchange(current, next);
  }
  return powers;
}

Tensor approximate(long double (*function)(long double), double low, double high,
                   ElementType result, const Tensor &x) {
  double tolerance = result == ElementType::F64   ? 0x1p-54
                     : result == ElementType::F32 ? 0x1p-25
                     : result == ElementType::F16 ? 0x1p-14
                                                  : 0x1p-12;
  double middle = (low + high) / 2, radius = (high - low) / 2;
  // Powers of a small x shrink fast. Elsewhere they would cancel, unless x is centred or they are
  // few.
  double origin = high < 1 || isHalf(result) ? 0 : middle;

  static std::mutex mutex;
  static std::map<std::tuple<uintptr_t, double, double, ElementType>, Coefficients> known;
  std::unique_lock lock(mutex);
  Coefficients &powers = known[{reinterpret_cast<uintptr_t>(function), low, high, result}];
  if (powers.empty())
    powers = inPowers(chebyshevSeries(function, middle, radius, tolerance), 1.0L / radius,
                      (static_cast<long double>(origin) - middle) / radius);
  lock.unlock();

  Tensor variable = origin == 0 ? x : x - origin;
  Tensor total = static_cast<double>(powers.back());
  for (auto power = powers.rbegin() + 1; power != powers.rend(); ++power)
    total = variable * total + static_cast<double>(*power);
  return total;
}

} // namespace luminal::frontend
