#include "fleet/compare/spread.hpp"

#include <algorithm>
#include <cmath>

#include "base/statistics.hpp"

namespace gpuyard::fleet {
namespace {

constexpr std::size_t least_for_two_kinds = 16;

/// How many standard deviations the least of so many healthy values stays within.
double deviations(std::size_t count) {
  return std::max(3.5, 1 + std::sqrt(2 * std::log(static_cast<double>(count))));
}

double error_of_median(const Spread& spread) {
  return 1.253 * spread.sigma / std::sqrt(static_cast<double>(spread.count));
}

}  // namespace

Spread::Spread(const std::vector<double>& values)
    : count(values.size()), median(gpuyard::median(values)) {
  std::vector<double> distances = values;
  for (double& value : distances) value = std::abs(value - median);
  sigma = 1.4826 * gpuyard::median(std::move(distances));
}

std::optional<Spread> Spread::of_faster_kind(const std::vector<double>& values,
                                             double least_effect) {
  if (values.size() < least_for_two_kinds) return std::nullopt;
  const double divide = (1 - least_effect) * quantile(values, 0.75);
  std::vector<double> fast;
  std::vector<double> slow;
  for (const double value : values) (value < divide ? slow : fast).push_back(value);
  if (slow.size() < std::max(least_peers, values.size() / 8)) return std::nullopt;
  const Spread spread(fast);
  return gpuyard::median(slow) < spread.limit(least_effect) ? std::optional(spread) : std::nullopt;
}

double Spread::limit(double least_effect) const {
  return median - std::max(deviations(count) * sigma, least_effect * median);
}

bool Spread::has_fallen_from(const Spread& before, double least_effect) const {
  if (std::min(count, before.count) < least_for_scatter) return false;
  const double chance = deviations(1) * std::hypot(error_of_median(*this), error_of_median(before));
  return before.median - median > std::max(chance, least_effect / 2 * before.median);
}

}  // namespace gpuyard::fleet
