#include "fleet/comparison_json.hpp"

#include <algorithm>

#include "fleet/summary.hpp"
#include "host/host_list.hpp"

namespace gpuyard::fleet {
namespace {

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json outlier_json(const Outlier& outlier) {
  return Json::object({{"host", outlier.host},
                       {"device", outlier.device},
                       {"pci", text_or_null(outlier.pci)},
                       {"serial", text_or_null(outlier.serial)},
                       {"check", outlier.check},
                       {"value", outlier.value},
                       {"median", outlier.median},
                       {"unit", outlier.unit},
                       {"against", outlier.against},
                       {"reference", outlier.reference},
                       {"detail", outlier.detail}});
}

Json part_json(const FaultyPart& part) {
  return Json::object({{"host", part.host},
                       {"name", part.name},
                       {"serial", text_or_null(part.serial)},
                       {"evidence", part.evidence}});
}

Json group_json(const Group& group) {
  return Json::object({{"check", group.series.check},
                       {"model", group.series.model},
                       {"unit", group.series.unit},
                       {"count", group.values.size()},
                       {"least", std::ranges::min(group.values)},
                       {"median", group.spread.median},
                       {"most", std::ranges::max(group.values)},
                       {"sigma", group.spread.sigma},
                       {"limit", group.limit},
                       {"floor", group.threshold},
                       {"baseline_median", group.baseline_median},
                       {"regressed", group.regressed}});
}

Json drift_json(const Drift& drift) {
  const auto variant_json = [](const Drift::Variant& variant) {
    return Json::object({{"value", variant.value},
                         {"hosts", compress_host_list(variant.hosts)},
                         {"count", variant.hosts.size()},
                         {"gpus", variant.gpus}});
  };
  return Json::object({{"property", drift.property},
                       {"model", text_or_null(drift.model)},
                       {"values", Json::array(drift.variants, variant_json)},
                       {"baseline", drift.baseline}});
}

Json node_json(const NodeOutcome& outcome) {
  return Json::object({{"host", outcome.node->host},
                       {"verdict", to_string(outcome.verdict)},
                       {"cause", text_or_null(outcome.cause)},
                       {"record", text_or_null(outcome.node->path.native())}});
}

}  // namespace

Json comparison_json(const Comparison& comparison) {
  const auto unreadable_json = [](const Unreadable& file) {
    return Json::object({{"path", file.path.native()}, {"reason", file.reason}});
  };
  const auto finding_json = [](const auto& entry) {
    return Json::object({{"id", entry.first}, {"hosts", compress_host_list(entry.second)}});
  };
  Json document = Json::document({{"kind", comparison_kind},
                                  {"verdict", to_string(comparison.verdict)},
                                  {"summary", comparison.summary}});
  document.set("parts", Json::array(faulty_parts(comparison), part_json));
  document.set("outliers", Json::array(comparison.outliers, outlier_json));
  document.set("drift", Json::array(comparison.drift, drift_json));
  document.set("findings", Json::array(comparison.findings, finding_json));
  document.set("not_covered", Json::array(comparison.not_covered, finding_json));
  document.set("unreadable", Json::array(comparison.fleet->unreadable, unreadable_json));
  document.set("doubts", comparison.doubts);
  document.set("notes", comparison.notes);
  document.set("groups", Json::array(comparison.groups, group_json));
  document.set("nodes", Json::array(comparison.nodes, node_json));
  document.set("links", to_json(comparison.fleet->links));
  return document;
}

}  // namespace gpuyard::fleet
