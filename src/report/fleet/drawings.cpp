#include "report/fleet/drawings.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/text.hpp"
#include "prove/figures.hpp"

namespace gpuyard::report {
namespace {

using namespace fleet;
using proving::figure;

constexpr std::size_t max_nodes = 512;
constexpr std::size_t max_checks = 32;
constexpr std::size_t nodes_a_band = 32;
constexpr double label_width = 130;
constexpr double cell_width = 29;
constexpr double cell_height = 22;

/// The end of a long name tells nodes apart, once the domain is gone.
std::string short_name(std::string_view host) {
  constexpr std::size_t max_bytes = 14;
  if (host.size() <= max_bytes) return std::string(host);
  if (const auto dot = host.find('.'); dot > 0) host = host.substr(0, dot);
  if (host.size() <= max_bytes) return std::string(host);
  host.remove_prefix(host.size() - max_bytes + 1);
  while (!host.empty() && (static_cast<unsigned char>(host[0]) & 0xc0U) == 0x80)
    host.remove_prefix(1);
  return "…" + std::string(host);
}

Html draw_cell(const NodeOutcome& outcome, std::string_view check) {
  const auto cell = std::ranges::find(outcome.cells, check, &Cell::check);
  if (cell == outcome.cells.end()) {
    return Html(R"(<rect class="rule dashed" x="1" y="1" width="25" height="18" rx="2"/>)");
  }
  const bool passed = cell->verdict == Verdict::pass;
  const double shortfall = std::clamp(1 - cell->of_median.value_or(1), -0.04, 0.15);
  const std::string mark = cell->of_median
                               ? fmt::format("{:.0f}", 100 * cell->of_median.value_or(0))
                           : passed                         ? "✓"
                           : cell->verdict == Verdict::fail ? "✗"
                                                            : "?";
  return Html(
      R"(<g class="{}"><title>{}, {}: {}</title><rect class="mark" width="27" height="20" )"
      R"(rx="2" opacity="{:.2f}"/><text x="13.5" y="14" text-anchor="middle">{}</text></g>)",
      passed ? "" : to_string(cell->verdict), outcome.node->host, check, to_string(cell->verdict),
      passed ? 0.13 + 3 * shortfall : 0.7, mark);
}

Html draw_band(std::span<const NodeOutcome* const> nodes,
               const std::vector<std::string_view>& checks) {
  std::size_t longest = 0;
  for (const NodeOutcome* outcome : nodes) {
    longest = std::max(longest, display_width(short_name(outcome->node->host)));
  }
  const double top = 16 + 6.5 * static_cast<double>(longest);
  Html parts;
  double y = top;
  for (const auto check : checks) {
    parts.add(R"(<text y="{}">{}</text>)", y + 14, check);
    y += cell_height;
  }
  double x = label_width;
  for (const NodeOutcome* outcome : nodes) {
    parts.add(R"svg(<text class="{} {}" transform="translate({} {}) rotate(-60)">{}</text>)svg",
              to_string(outcome->verdict),
              outcome->verdict == Verdict::pass ? "faint" : "mark toned", x + 14, top - 5,
              short_name(outcome->node->host));
    y = top;
    for (const auto check : checks) {
      parts.add("<g transform=\"translate({} {})\">{}</g>\n", x, y, draw_cell(*outcome, check));
      y += cell_height;
    }
    x += cell_width;
  }
  return Html(R"(<svg role="img" aria-label="heat map" viewBox="0 0 {} {}">{}</svg>)",
              label_width + nodes_a_band * cell_width + 30, y + 6, parts);
}

}  // namespace

Html draw_heat_map(const Comparison& comparison) {
  std::vector<const NodeOutcome*> shown;
  shown.reserve(comparison.nodes.size());
  for (const NodeOutcome& outcome : comparison.nodes) shown.push_back(&outcome);
  const bool is_large = shown.size() > 4 * nodes_a_band;
  if (is_large) {
    std::ranges::stable_sort(shown, std::greater(), &NodeOutcome::verdict);
    shown.resize(std::min(shown.size(), max_nodes));
  }
  std::vector<std::string_view> checks;
  for (const NodeOutcome* outcome : shown) {
    for (const Cell& cell : outcome->cells) {
      if (checks.size() < max_checks && std::ranges::count(checks, cell.check) == 0) {
        checks.push_back(cell.check);
      }
    }
  }
  if (checks.empty()) return {};

  Html map;
  bool has_folded = false;
  Html folded;  // In a large fleet, the bands in which every node passed would bury the rest of the
                // page.
  for (std::size_t first = 0; first < shown.size(); first += nodes_a_band) {
    const std::size_t count = std::min(nodes_a_band, shown.size() - first);
    const auto band = std::span(shown).subspan(first, count);
    const bool folds = is_large && first > 0 && band.front()->verdict == Verdict::pass;
    (folds ? folded : map).add("{}\n", draw_band(band, checks));
    has_folded = has_folded || folds;
  }
  if (has_folded) map.add("<details><summary>More nodes that passed</summary>{}</details>", folded);
  map.add(
      "<p class=faint>Each number is the speed of the node's slowest device, in percent of the "
      "fleet's median. A red cell failed, an amber cell is unknown, and an empty cell was not "
      "run.");
  if (shown.size() < comparison.nodes.size()) {
    map.add(" The map shows {} of the {} nodes, starting with those that did not pass.",
            shown.size(), comparison.nodes.size());
  }
  return map.add("</p>");
}

Html draw_distribution(const Group& group) {
  constexpr std::size_t bins = 60;
  constexpr double width = 480;
  constexpr double base = 78;
  const double median = group.spread.median;
  const auto [least, most] = std::ranges::minmax(group.values);
  // A threshold far below every value would squeeze them into a corner.
  const double low =
      0.98 * std::min({least, 0.85 * median, std::max(group.limit.value_or(least), 0.0)});
  const double high =
      1.02 * std::max({most, 1.08 * median, group.baseline_median.value_or(0), 1e-9});
  const auto place = [&](double value) { return (value - low) / (high - low); };

  std::array<std::size_t, bins> counts{};
  std::array<bool, bins> slow{};
  for (const double value : group.values) {
    const auto bin = std::min(static_cast<std::size_t>(place(value) * bins), bins - 1);
    ++counts.at(bin);
    slow.at(bin) = slow.at(bin) || value < std::max(group.limit, group.threshold);
  }
  Html parts;
  const auto tallest = static_cast<double>(std::ranges::max(counts));
  for (std::size_t bin = 0; bin < bins; ++bin) {
    if (counts.at(bin) == 0) continue;
    const double height =
        6 + 52 * static_cast<double>(counts.at(bin)) / tallest;  // one still shows
    parts.add(R"(<rect class="mark {}" x="{}" y="{:.1f}" width="7" height="{:.1f}">)"
              "<title>{}</title></rect>",
              slow.at(bin) ? "fail" : "", static_cast<double>(bin) * width / bins, base - height,
              height, counted(counts.at(bin), "result"));
  }
  parts.add(R"(<path class="rule" d="M0 {}h{}"/>)", base, width);
  const auto line = [&](std::string_view name, std::optional<double> value, bool above) {
    if (!value || *value < low || *value > high) return;
    const double x = place(*value) * width;
    parts.add(R"(<path class="limit dashed" d="M{:.1f} 16V{}"/>)"
              R"(<text x="{:.1f}" y="{}" text-anchor="middle">{} {}</text>)",
              x, base, std::clamp(x, 45.0, width - 45), above ? 11 : base + 15, name,
              figure(*value));
  };
  line("median", median, false);
  line(group.threshold > group.limit ? "threshold" : "limit",
       std::max(group.limit, group.threshold), true);
  line("baseline", group.baseline_median, true);
  return Html(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)"
              "<p class=faint>{} from {} to {}{}</p>",
              group.series.check, width, base + 20, parts, counted(group.values.size(), "result"),
              figure(least), figure(most),
              group.threshold ? "; the threshold is " + figure(*group.threshold) : "");
}

}  // namespace gpuyard::report
