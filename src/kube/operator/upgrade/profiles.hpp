#pragma once

#include "base/json.hpp"
#include "kube/common/node_protocol.hpp"

namespace gpuyard::kube_operator {

/// Profiles holds the partition profiles of AMD's config manager.
class Profiles {
 public:
  /// Makes the built-in profiles: "default", which is SPX and NPS1, and names such as
  /// "cpx_nps4_all".
  Profiles() = default;

  /// Reads the key config.json of a ConfigMap, which is null if it is missing. A fault of the
  /// ConfigMap is reported by resolve(), for each node that has a profile.
  Profiles(const std::string& name, const Json& config_map);

  /// Returns the modes that the profile gives to these cards, without the cards that it skips.
  /// Throws InputError, which says what to correct.
  [[nodiscard]] std::vector<kube::CardModes> resolve(
      const std::string& profile, const std::vector<kube::CardModes>& cards) const;

 private:
  [[nodiscard]] Json find(const std::string& profile) const;

  std::string source_;  ///< This is empty for the built-in profiles.
  std::string fault_;
  Json profiles_;
};

/// Returns whether the cards are in all the wanted modes.
bool has_modes(const std::vector<kube::CardModes>& cards,
               const std::vector<kube::CardModes>& wanted);

/// Returns a text such as "8 x CPX/NPS4".
std::string describe_modes(const std::vector<kube::CardModes>& cards);

}  // namespace gpuyard::kube_operator
