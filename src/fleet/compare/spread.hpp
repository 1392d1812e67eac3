#pragma once

#include <optional>
#include <vector>

namespace gpuyard::fleet {

inline constexpr std::size_t least_peers = 3;
/// Fewer values say little of their own scatter.
inline constexpr std::size_t least_for_scatter = 8;

/// The middle of some values and their scatter, both unmoved by a few wild ones.
struct Spread {
  explicit Spread(const std::vector<double>& values);

  /// Many slow devices widen the MAD until they hide in it. Where such a crowd stands clear of the
  /// rest, this is the spread of the rest.
  static std::optional<Spread> of_faster_kind(const std::vector<double>& values,
                                              double least_effect);

  /// Below this, a value is neither chance nor too small to matter.
  [[nodiscard]] double limit(double least_effect) const;

  /// Medians are steadier than single values, so half the least effect counts here.
  [[nodiscard]] bool has_fallen_from(const Spread& before, double least_effect) const;

  std::size_t count;
  double median;
  double sigma;  ///< the MAD, scaled to a normal distribution's standard deviation
};

}  // namespace gpuyard::fleet
