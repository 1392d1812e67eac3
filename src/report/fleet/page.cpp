#include <algorithm>

#include "base/text.hpp"
#include "fleet/summary.hpp"
#include "gpuyard/version.hpp"
#include "host/host_list.hpp"
#include "report/fleet/drawings.hpp"
#include "report/fleet/export.hpp"
#include "report/markup/parts.hpp"

namespace gpuyard::report {
namespace {

using namespace fleet;

constexpr std::size_t max_rows = 500;
constexpr std::size_t max_groups = 100;

/// Returns the rows that `row` makes of the first `limit` items.
template <class Items, class Row>
Html first_of(const Items& items, std::size_t limit, Row row) {
  Html rows;
  std::size_t count = 0;
  for (const auto& item : items) {
    if (++count <= limit) rows.add("{}\n", row(item));
  }
  return rows;
}

template <class Items, class Row>
Html table_of(std::initializer_list<const char*> headings, const Items& items, Row row) {
  Html whole = table(headings, first_of(items, max_rows, row));
  if (items.size() > max_rows) {
    whole.add("<p class=faint>And {} more, which --json lists.</p>", items.size() - max_rows);
  }
  return whole;
}

Html parts(const Comparison& comparison) {
  return table_of({"Host", "Part", "Serial", "Evidence"}, faulty_parts(comparison),
                  [](const FaultyPart& one) {
                    return Html(R"(<tr><td class="toned tight fail">{}</td><td><b>{}</b></td>)"
                                "<td class=tight>{}</td><td>{}</td></tr>",
                                one.host, one.name, one.serial, one.evidence);
                  });
}

Html outliers(const Comparison& comparison) {
  const auto distinct = distinct_outliers(comparison);
  Html shown =
      table_of({"Host", "Device", "Serial", "Check", "Evidence"}, distinct, [](const Outlier& one) {
        return Html(
            R"(<tr><td class="toned tight fail">{}</td><td class=tight>{} <span class=faint>{})"
            "</span></td><td class=tight>{}</td><td class=tight>{}</td><td>{}</td></tr>",
            one.host, one.device, one.pci, one.serial, one.check, one.detail);
      });
  if (const std::size_t more = comparison.outliers.size() - distinct.size(); more > 0)
    shown.add("<p class=faint>And {} of GPUs, which --json lists.</p>",
              counted(more, "more slow pair"));
  return shown;
}

Html nodes(const Comparison& comparison) {
  return table_of({"Verdict", "Hosts", "Cause"}, node_problems(comparison),
                  [](const NodeProblem& one) {
                    return Html("<tr>{}<td>{}</td><td>{}</td></tr>", verdict_cell(one.verdict),
                                breakable(one.hosts), one.cause);
                  });
}

Html drift(const Comparison& comparison) {
  return table_of(
      {"Property", "Hardware", "Values and their hosts"}, comparison.drift, [](const Drift& one) {
        Html values = first_of(one.variants, max_rows, [&](const Drift::Variant& variant) {
          return Html(&variant == one.variants.data()
                          ? "<p>{} <span class=faint>{}</span></p>"
                          : "<p><b class=\"toned unknown\">{}</b> {}</p>",
                      variant.value, breakable(hosts_of(variant)));
        });
        if (one.baseline)
          values.add("<p>{} <span class=faint>in the baseline</span></p>", *one.baseline);
        return Html("<tr><td class=tight>{}</td><td>{}</td><td>{}</td></tr>", one.property,
                    one.model.empty() ? "the host" : one.model, values);
      });
}

Html hosts_by_id(const char* heading,
                 const std::map<std::string, std::vector<std::string>>& hosts) {
  return table_of({heading, "Hosts"}, hosts, [](const auto& one) {
    return Html("<tr><td class=tight>{}</td><td>{}</td></tr>", one.first,
                breakable(compress_host_list(one.second)));
  });
}

Html distributions(const Comparison& comparison) {
  if (comparison.groups.empty()) return {};
  return Html(
      "<div class=cards>{}</div>", first_of(comparison.groups, max_groups, [](const Group& group) {
        return Html(
            "<section class=card><h3>{} <span class=faint>{}</span></h3>"
            "<p class=faint>{}</p>{}</section>",
            group.series.check, group.series.unit, group.series.model, draw_distribution(group));
      }));
}

Html paragraphs(const std::vector<std::string>& texts) {
  return first_of(texts, max_rows, [](const std::string& text) { return Html("<p>{}</p>", text); });
}

}  // namespace

std::string comparison_page(const Comparison& comparison) {
  const std::string subject = "a fleet of " + counted(comparison.nodes.size(), "node");
  Html body = verdict_panel(comparison.verdict, subject, comparison.summary,
                            {utc_timestamp(), fmt::format("gpuyard {}", version())});
  for (const Html& part :
       {section("Parts to check", parts(comparison)),
        section("Other nodes that did not pass", nodes(comparison)),
        section("What could not be judged", paragraphs(comparison.doubts)),
        section("Nodes by check", draw_heat_map(comparison)), section("Drift", drift(comparison)),
        section("Outliers", outliers(comparison)),
        section("Health findings", hosts_by_id("Finding", comparison.findings)),
        section("Not covered", hosts_by_id("Check", comparison.not_covered)),
        section("Distributions", distributions(comparison)),
        section("Notes", paragraphs(comparison.notes))}) {
    body.add("{}", part);
  }
  return Html::page(fmt::format("{}: {}", to_upper(to_string(comparison.verdict)), subject), body);
}

}  // namespace gpuyard::report
