#include "health/judge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "health/catalogue.hpp"
#include "node/presence.hpp"

namespace gpuyard::health {
namespace {

Finding finding_of(const node::Symptom& symptom) {
  const CatalogueEntry& entry = entry_of(symptom.fault);
  const auto or_else = [](const std::string& own, std::string_view general) {
    return own.empty() ? std::string(general) : own;
  };
  return {std::string(entry.id),
          entry.severity,
          symptom.gpu,
          symptom.file,
          symptom.line,
          symptom.evidence,
          or_else(symptom.consequence, entry.consequence),
          or_else(symptom.fix, entry.fix),
          entry.action,
          symptom.affected_gpus,
          symptom.nic};
}

void add_gap(std::vector<Unchecked>& gaps, const Unchecked& gap) {
  const auto is_same = [&](const Unchecked& other) {
    return other.id == gap.id && other.gpu == gap.gpu && other.reason == gap.reason;
  };
  if (std::ranges::none_of(gaps, is_same)) gaps.push_back(gap);
}

void sort_by_severity(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater(), &Finding::severity);
}

/// Returns the finding that words why a GPU which does not answer gets no work.
std::optional<Finding> obstacle_in(const Unchecked& gap) {
  for (const Fault fault : {Fault::gpu_hung, Fault::gpu_unreadable}) {
    if (gap.id != entry_of(fault).id) continue;
    return finding_of({.fault = fault, .gpu = gap.gpu, .evidence = gap.reason.detail});
  }
  return std::nullopt;
}

}  // namespace

Diagnosis judge(const node::Observations& observations) {
  Diagnosis diagnosis;
  for (const node::Symptom& symptom : observations.symptoms) {
    diagnosis.findings.push_back(finding_of(symptom));
  }
  sort_by_severity(diagnosis.findings);

  std::vector<Unchecked> hangs;
  for (const node::Gap& gap : observations.gaps) {
    const CatalogueEntry& entry = entry_of(gap.fault);
    add_gap(gap.expected ? diagnosis.not_covered : diagnosis.unchecked,
            {std::string(entry.id), gap.gpu, gap.reason,
             std::string(gap.expected ? entry.remedy : "")});
    const bool hung = gap.gpu && gap.reason.cause == Absence::Cause::timed_out;
    if (hung && std::ranges::count(hangs, gap.gpu, &Unchecked::gpu) == 0) {
      hangs.push_back({std::string(entry_of(Fault::gpu_hung).id), gap.gpu, gap.reason});
    }
  }
  for (const Unchecked& hang : hangs) add_gap(diagnosis.unchecked, hang);
  return diagnosis;
}

Diagnosis judge_vanished(const Root& root, const Gpu& earlier) {
  // The GPU may be asleep or resetting by now, so its configuration space is left alone.
  const auto sign = node::PresenceCheck(root, earlier).sign_of_loss(true);
  return judge({.symptoms = {{.fault = Fault::gpu_lost,
                              .gpu = earlier.pci,
                              .evidence = sign.value_or("its driver no longer offers it")}}});
}

void merge(Diagnosis& diagnosis, const Diagnosis& more) {
  auto& findings = diagnosis.findings;
  const auto earlier_count = std::ssize(findings);
  for (const Finding& finding : more.findings) {
    const auto earlier_end = findings.begin() + earlier_count;
    const auto same = std::find_if(findings.begin(), earlier_end, [&](const Finding& other) {
      return other.id == finding.id && other.gpu == finding.gpu && other.nic == finding.nic &&
             other.file == finding.file && other.line == finding.line;
    });
    if (same == earlier_end) {
      findings.push_back(finding);
    } else if (finding.severity > same->severity) {
      *same = finding;
    }
  }
  sort_by_severity(findings);
  for (const Unchecked& gap : more.unchecked) add_gap(diagnosis.unchecked, gap);
  for (const Unchecked& gap : more.not_covered) add_gap(diagnosis.not_covered, gap);
}

void keep_node_faults(Diagnosis& diagnosis) {
  const auto concerns_the_caller = [](const auto& item) {
    return std::ranges::any_of(catalogue(), [&](const CatalogueEntry& entry) {
      return entry.id == item.id && entry.effect == Effect::caller_only;
    });
  };
  std::erase_if(diagnosis.findings, concerns_the_caller);
  std::erase_if(diagnosis.unchecked, concerns_the_caller);
  std::erase_if(diagnosis.not_covered, concerns_the_caller);
}

std::optional<bool> GpuHealth::is_healthy() const {
  if (verdict == Verdict::fail || (obstacle && obstacle->gpu)) return false;
  if (verdict == Verdict::unknown || !observed) return std::nullopt;
  return true;
}

GpuHealth health_of(const Diagnosis& diagnosis, const PciAddress& gpu) {
  GpuHealth health;
  for (const Finding& finding : diagnosis.findings) {
    const bool own = finding.gpu == gpu;
    if (own && finding.severity == Severity::error && health.verdict != Verdict::fail) {
      health.verdict = Verdict::fail;
      health.reason = fmt::format("has the fault {}: {}", finding.id, finding.evidence);
    }
    if (effect_of(finding.id, finding.severity) != Effect::withhold) continue;
    // A fault of the GPU's own explains more than one of the node, which may follow from it.
    const bool affected = std::ranges::count(finding.affected_gpus, gpu) > 0;
    if (own ? !health.obstacle || !health.obstacle->gpu : affected && !health.obstacle) {
      health.obstacle = finding;
    }
  }
  for (const Unchecked& gap : diagnosis.unchecked) {
    if (gap.gpu != gpu) continue;
    if (health.verdict == Verdict::pass) {
      health.verdict = Verdict::unknown;
      health.reason = fmt::format("could not be checked for {}: {}", gap.id, gap.reason.detail);
    }
    if (!health.obstacle) health.obstacle = obstacle_in(gap);
  }
  health.observed = std::ranges::none_of(diagnosis.not_covered, [&](const Unchecked& gap) {
    return gap.gpu == gpu && gap.id == entry_of(Fault::gpu_unreadable).id;
  });
  return health;
}

const Finding* first_node_error(const Diagnosis& diagnosis, const Inventory& inventory) {
  const auto found = std::ranges::find_if(diagnosis.findings, [&](const Finding& finding) {
    return finding.severity == Severity::error && finding.affected_gpus.empty() &&
           (!finding.gpu || inventory.find(*finding.gpu) == nullptr) &&
           effect_of(finding.id, finding.severity) != Effect::caller_only;
  });
  return found != diagnosis.findings.end() ? &*found : nullptr;
}

const Unchecked* first_timeout(const Diagnosis& diagnosis) {
  const auto found = std::ranges::find_if(diagnosis.unchecked, [](const Unchecked& gap) {
    return gap.reason.cause == Absence::Cause::timed_out;
  });
  return found != diagnosis.unchecked.end() ? &*found : nullptr;
}

std::string summary_of(const Finding& finding) {
  return fmt::format("{}{}{}: {} (action: {})", finding.severity == Severity::error ? "error " : "",
                     finding.id,
                     finding.gpu   ? " on GPU " + to_string(*finding.gpu)
                     : finding.nic ? " on " + *finding.nic
                                   : "",
                     finding.evidence, to_string(finding.action.value_or(Action::none)));
}

}  // namespace gpuyard::health
