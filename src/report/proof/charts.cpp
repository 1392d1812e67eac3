#include <algorithm>
#include <map>
#include <set>

#include "prove/figures.hpp"
#include "report/proof/drawings.hpp"

namespace gpuyard::report {
namespace {

using namespace proving;

using Results = std::vector<const CheckResult*>;

constexpr double bar_start = 70;
constexpr double bar_room = 360;
constexpr double chart_width = 490;
constexpr double row_height = 22;

double largest_figure(const Results& results) {
  double largest = 0;
  for (const CheckResult* result : results) {
    largest = std::max({largest, result->peak.value_or(0), result->value.value_or(0)});
    for (const double sample : result->samples) largest = std::max(largest, sample);
  }
  return largest > 0 ? largest : 1;
}

Html draw_bar(const CheckResult& result, double scale) {
  Html row(R"(<title>{}</title><text y="15">{}</text>)", result.detail, place_of(result));
  if (!result.value) {
    return row.add(R"(<text class="mark" x="{}" y="15">{}</text>)", bar_start,
                   to_string(result.verdict));
  }
  const auto x = [&](double value) { return bar_start + value * scale; };
  row.add(R"(<rect class="mark" opacity=".75" x="{}" y="4" width="{:.1f}" height="14" rx="2"/>)",
          bar_start, *result.value * scale);
  if (result.samples.size() > 1) {
    const auto [least, most] = std::ranges::minmax(result.samples);
    row.add(R"(<path class="limit" d="M{:.1f} 11H{:.1f}"/>)", x(least), x(most));
  }
  if (result.floor) row.add(R"(<path class="limit" d="M{:.1f} 0v22"/>)", x(*result.floor));
  if (result.peak) row.add(R"(<path class="limit dashed" d="M{:.1f} 0v22"/>)", x(*result.peak));
  return row.add(R"(<text x="{}" y="15" text-anchor="end">{}</text>)", chart_width,
                 figure(*result.value));
}

Html draw_bars(const Results& results) {
  const double scale = bar_room / largest_figure(results);
  Html rows;
  double y = 0;
  for (const CheckResult* result : results) {
    rows.add("<g class=\"{}\" transform=\"translate(0 {})\">{}</g>\n", to_string(result->verdict),
             y, draw_bar(*result, scale));
    y += row_height;
  }
  return Html(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)",
              results.front()->name, chart_width, y, rows);
}

Html draw_matrix(const Results& results) {
  constexpr double cell_width = 52;
  const auto peer_of = [](const CheckResult* result) {
    return result->peer.value_or(result->device);
  };
  std::set<DeviceId> ids;
  for (const CheckResult* result : results) ids.insert({result->device, peer_of(result)});
  const auto place = [&](const DeviceId& id) {
    return static_cast<double>(std::distance(ids.begin(), ids.find(id)));
  };

  Html cells(R"(<text class="faint" y="15">from \ to</text>)");
  for (const DeviceId& id : ids) {
    cells.add(R"(<text y="{0}">{2}</text><text x="{1}" y="15" text-anchor="middle">{2}</text>)",
              (place(id) + 1) * row_height + 15, bar_start + (place(id) + 0.5) * cell_width,
              to_string(id));
  }
  const double largest = largest_figure(results);
  for (const CheckResult* result : results) {
    const bool passed = result->verdict == Verdict::pass;
    cells.add(R"svg(<g class="{}" transform="translate({} {})"><title>{}</title>
<rect class="mark" width="{}" height="20" rx="2" opacity="{:.2f}"/>
<text x="{}" y="15" text-anchor="middle">{}</text></g>)svg",
              to_string(result->verdict), bar_start + place(peer_of(result)) * cell_width,
              (place(result->device) + 1) * row_height, result->detail, cell_width - 2,
              passed ? 0.1 + 0.35 * result->value.value_or(0) / largest : 0.6, cell_width / 2 - 1,
              result->value ? figure(*result->value) : "-");
  }
  const auto count = static_cast<double>(ids.size());
  return Html(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)",
              results.front()->name, std::max(chart_width, bar_start + count * cell_width),
              (count + 1) * row_height, cells);
}

}  // namespace

Html draw_check(const Results& results) {
  return results.front()->peer ? draw_matrix(results) : draw_bars(results);
}

}  // namespace gpuyard::report
