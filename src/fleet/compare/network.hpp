#pragma once

#include "fleet/comparison.hpp"

namespace gpuyard::fleet {

/// What transfers between nodes say of each node. It points into `links`.
class Network {
 public:
  struct Ends {
    std::vector<const LinkResult*> links;  ///< those that were measured
    std::optional<double> best;
  };

  Network(const std::vector<LinkResult>& links, double least_effect);

  [[nodiscard]] bool is_bad(const LinkResult& link) const;

  /// It has a good link.
  [[nodiscard]] bool is_sound(std::string_view host) const { return sound_.contains(host); }

  /// Its links are all bad, two at least, and their other ends cannot account for that.
  [[nodiscard]] bool is_at_fault(std::string_view host) const;

  std::map<std::string_view, Ends> ends;
  /// Of the nodes' best links: a bad node spoils many links, but few healthy nodes' best.
  std::optional<Spread> spread;
  /// What the spread gives, however few values it has.
  std::optional<double> tentative_limit;
  std::optional<double> limit;  ///< none for fewer than three nodes

 private:
  std::set<std::string_view> sound_;
};

}  // namespace gpuyard::fleet
