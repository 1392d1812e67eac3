#pragma once

#include <map>

#include "fleet/compare/spread.hpp"
#include "fleet/records.hpp"

namespace gpuyard::fleet {

struct CompareOptions {
  /// No smaller shortfall makes an outlier, however steady the rest are.
  double least_effect = 0.1;
  bool drift_fails = false;
  const Fleet* baseline = nullptr;
};

/// The speeds of one series.
struct Group {
  Series series;
  std::vector<double> values;
  Spread spread;
  std::optional<double> limit;  ///< none for fewer than three values
  std::optional<double> floor;  ///< the highest of its results'
  std::optional<double> baseline_median;
  bool regressed = false;  ///< as a whole, since the baseline
  bool scattered = false;  ///< so widely that an outlier could hide
};

struct Outlier {
  std::string host;
  std::string device;
  std::string pci;
  std::string check;
  std::string unit;
  std::optional<double> value;  ///< none for a link that carried nothing
  std::optional<double> median;
  std::string_view against;  ///< "peers", "floor" or "baseline"
  std::optional<double> reference;
  std::string detail;
};

/// One cell of the heat map: a node's worst result in a check.
struct Cell {
  std::string_view check;
  std::optional<double> of_median;
  Verdict verdict = Verdict::pass;
};

struct NodeOutcome {
  const Node* node;
  Verdict verdict;
  std::string cause;  ///< empty for a pass
  std::vector<Cell> cells;
  bool other_fault = false;  ///< it failed for something that no outlier shows

  void add(const Cell& cell);
  void worsen(Verdict to, const std::string& why);
};

struct Drift {
  struct Variant {
    std::string value;
    std::vector<std::string> hosts;
    std::vector<std::string> gpus;  ///< "host address", where the host has other values too
  };

  std::string property;
  std::string model;
  std::vector<Variant> variants;        ///< the commonest first
  std::optional<std::string> baseline;  ///< its commonest value, if that was another
};

/// It points into the fleet, which must outlive it.
struct Comparison {
  const Fleet* fleet = nullptr;
  Verdict verdict = Verdict::unknown;
  std::string summary;
  std::vector<NodeOutcome> nodes;
  std::vector<Group> groups;
  std::map<const Series*, std::size_t> group_index;
  std::vector<Outlier> outliers;
  std::vector<Drift> drift;
  std::map<std::string, std::vector<std::string>> findings;  ///< hosts by the finding's id
  std::vector<std::string> doubts;                           ///< each makes the verdict unknown
  std::vector<std::string> notes;

  /// Null for what is no speed.
  [[nodiscard]] const Group* group_of(const Result& result) const;
  [[nodiscard]] std::vector<std::string> hosts_with(Verdict wanted) const;
};

inline constexpr std::string_view network_check = "network";

Comparison compare(const Fleet& fleet, const CompareOptions& options);

// The steps of compare().
void judge_speeds(Comparison& comparison, const CompareOptions& options);
void judge_links(Comparison& comparison, const CompareOptions& options);
std::vector<Drift> find_drift(const Fleet& fleet, const Fleet* baseline);

}  // namespace gpuyard::fleet
