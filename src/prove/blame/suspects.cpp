#include "prove/blame/suspects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"
#include "prove/blame/cover.hpp"
#include "prove/blame/paths.hpp"

namespace gpuyard::proving::blame {
namespace {

constexpr auto kind_names = std::to_array<std::string_view>(
    {"link", "nic", "pcie-link", "gpu", "pcie-switch", "socket-link", "cpu", "fabric", "node"});

/// A Failure is a failed result or an error, with the parts that could each explain it.
struct Failure {
  std::optional<std::size_t> result;
  std::string finding;
  std::set<Part> causes;
};

/// A part explains a failure only if the same check failed wherever it went through the part in the
/// same direction. A quarter of a GPU's pairs may pass, since speeds near a threshold fall on both
/// sides of it.
std::vector<Failure> failed_results(const Proof& proof) {
  if (std::ranges::count(proof.checks, Verdict::fail, &CheckResult::verdict) == 0) return {};
  const auto paths = trace_paths(proof);
  using Use = std::tuple<std::string_view, std::string_view, Direction>;  // a part, and a check
  std::map<Use, std::map<Verdict, std::size_t>> verdicts;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    for (const auto& [part, direction] : paths[index]) {
      ++verdicts[{part.name, proof.checks[index].name, direction}][proof.checks[index].verdict];
    }
  }
  std::vector<Failure> failures;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const CheckResult& result = proof.checks[index];
    if (result.verdict != Verdict::fail) continue;
    std::set<Part>& causes = failures.emplace_back(Failure{index}).causes;
    for (const auto& [part, direction] : paths[index]) {
      auto& counts = verdicts[{part.name, result.name, direction}];
      const bool explains = part.kind == PartKind::gpu
                                ? counts[Verdict::pass] <= counts[Verdict::fail] / 3
                                : counts[Verdict::pass] + counts[Verdict::unknown] == 0;
      if (explains) causes.insert(part);
    }
    // One partition of a GPU, or one port of a NIC, can fail while the others pass.
    if (causes.empty()) causes.insert(paths[index].front().part);
  }
  return failures;
}

void add_hardware_errors(const Proof& proof, std::vector<Failure>& failures) {
  for (const Finding& finding : proof.diagnosis.findings) {
    const Action action = finding.action.value_or(Action::none);
    if (finding.severity != Severity::error || action == Action::none ||
        action == Action::restart_job || action == Action::reconfigure) {
      continue;
    }
    if (finding.nic) {
      failures.push_back({{}, finding.id, {nic_part(proof.inventory, *finding.nic)}});
    } else if (finding.gpu) {
      failures.push_back({{}, finding.id, {gpu_part(proof.inventory, *finding.gpu)}});
    }
  }
}

/// A check of all GPUs together cannot tell its parts apart. So it chooses none, and is put down to
/// the fabric unless a part that other failures have named lies on its path.
std::set<Part> choose_parts(const Proof& proof, const std::vector<Failure>& failures) {
  const auto is_collective = [&](const Failure& failure) {
    return failure.result && !proof.checks[*failure.result].group.empty();
  };
  std::set<Part> candidates;
  for (const Failure& failure : failures)
    candidates.insert(failure.causes.begin(), failure.causes.end());
  const std::vector<Part> numbered(candidates.begin(), candidates.end());
  std::set<Numbers> sets;
  for (const Failure& failure : failures) {
    if (is_collective(failure)) continue;
    Numbers numbers;
    for (const Part& part : failure.causes) {
      numbers.insert(
          static_cast<std::size_t>(std::ranges::lower_bound(numbered, part) - numbered.begin()));
    }
    sets.insert(std::move(numbers));
  }
  std::set<Part> chosen;
  for (const std::size_t number : smallest_cover(sets)) chosen.insert(numbered[number]);
  for (const Failure& failure : failures) {
    if (std::ranges::none_of(failure.causes,
                             [&](const Part& part) { return chosen.contains(part); })) {
      chosen.insert(*failure.causes.rbegin());
    }
  }
  return chosen;
}

std::string evidence_of(const Proof& proof, const Suspect& suspect) {
  std::map<std::string_view, std::size_t> counts;
  for (const std::size_t index : suspect.results) ++counts[proof.checks[index].name];
  std::vector<std::string> pieces;
  pieces.reserve(counts.size() + suspect.findings.size());
  for (const auto& [check, count] : counts) {
    pieces.push_back(fmt::format("{} of {}", counted(count, "failed result"), check));
  }
  if (!suspect.findings.empty()) {
    pieces.push_back(fmt::format("the {} {}", suspect.findings.size() == 1 ? "finding" : "findings",
                                 join(suspect.findings, " and ")));
  }
  return join(pieces, ", ");
}

Suspect make_suspect(const Proof& proof, const Part& part, const std::vector<Failure>& failures) {
  constexpr std::size_t max_alternatives = 3;
  Suspect suspect{part};
  std::optional<std::set<Part>> others;
  for (const Failure& failure : failures) {
    if (!failure.causes.contains(part)) continue;
    if (failure.result) {
      suspect.results.push_back(*failure.result);
    } else if (std::ranges::count(suspect.findings, failure.finding) == 0) {
      suspect.findings.push_back(failure.finding);
    }
    if (!others) others = failure.causes;
    std::erase_if(*others, [&](const Part& other) {
      return other == part || !failure.causes.contains(other);
    });
  }
  if (others && others->size() <= max_alternatives) {
    for (const Part& other : *others) suspect.alternatives.push_back(other.name);
  }
  suspect.evidence = evidence_of(proof, suspect);
  return suspect;
}

}  // namespace

std::string_view to_string(PartKind kind) {
  return kind_names.at(static_cast<std::size_t>(kind));
}

void from_text(std::string_view text, PartKind& kind) {
  kind = parse_enum<PartKind>(kind_names, text, "kind of part");
}

std::string Suspect::label() const {
  return part.serial ? fmt::format("{} (serial {})", part.name, *part.serial) : part.name;
}

std::string Suspect::or_else() const {
  return alternatives.empty() ? "" : "or else " + join(alternatives, ", or ");
}

void describe(JsonFields& field, Suspect& suspect) {
  field.required("kind", suspect.part.kind);
  field.required("name", suspect.part.name);
  field("pci", suspect.part.pci);
  field("serial", suspect.part.serial);
  field("evidence", suspect.evidence);
  field("checks", suspect.results);
  field("findings", suspect.findings);
  field("alternatives", suspect.alternatives);
}

std::vector<Suspect> find_suspects(const Proof& proof) {
  std::vector<Failure> failures = failed_results(proof);
  add_hardware_errors(proof, failures);
  std::vector<Suspect> suspects;
  for (const Part& part : choose_parts(proof, failures)) {
    suspects.push_back(make_suspect(proof, part, failures));
  }
  std::ranges::stable_sort(suspects, std::greater(), [](const Suspect& suspect) {
    return suspect.results.size() + suspect.findings.size();
  });
  return suspects;
}

std::string sentence_about(const std::vector<Suspect>& suspects) {
  constexpr std::size_t max_named = 3;
  std::vector<std::string> labels;
  for (const Suspect& suspect : suspects) {
    if (labels.size() < max_named) labels.push_back(suspect.label());
  }
  if (suspects.size() > max_named)
    labels.push_back(fmt::format("{} more", suspects.size() - max_named));
  return fmt::format("The {} {}.", suspects.size() == 1 ? "part to check is" : "parts to check are",
                     join(labels, " and "));
}

std::set<const CheckResult*> repeated_failures(const Proof& proof,
                                               const std::vector<Suspect>& suspects) {
  std::set<const CheckResult*> repeated;
  std::set<const CheckResult*> kept;
  for (const Suspect& suspect : suspects) {
    // A pair that moved wrong bytes has no value, and says more than one that was slow.
    std::set<std::pair<std::string_view, bool>> shown;
    for (const std::size_t index : suspect.results) {
      const CheckResult& result = proof.checks[index];
      if (!result.peer) continue;
      (shown.emplace(result.name, result.value.has_value()).second ? kept : repeated)
          .insert(&result);
    }
  }
  for (const CheckResult* result : kept) repeated.erase(result);
  return repeated;
}

}  // namespace gpuyard::proving::blame
