#include "measure/compare.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "command.hpp"
#include "measure/record.hpp"

namespace gpuyard::cli::commands {
namespace {

using Outcome = measure::Comparison::Outcome;

struct Arguments {
  std::string a;
  std::string b;
  double margin_percent = 2;
};

std::string comparison_text(const measure::Comparison& result, const Arguments& arguments) {
  const auto percent = [](double ratio) { return fmt::format("{:+.1f}%", (ratio - 1) * 100); };
  std::string text = fmt::format("{}: {} takes {:.4g} s against {:.4g} s for {}, {}",
                                 to_string(result.outcome), arguments.b, result.b_median_seconds,
                                 result.a_median_seconds, arguments.a, percent(result.ratio));
  if (!result.low || !result.high || !result.confidence)
    return text + "\nEach side needs at least 3 runs: use `gpuyard run --repeat 10`.\n";
  text += fmt::format(" ({} to {} with {:.0f}% confidence)\n", percent(*result.low),
                      percent(*result.high), *result.confidence * 100);
  return result.outcome == Outcome::ambiguous ? text + "More runs would narrow the interval.\n"
                                              : text;
}

int compare_records(const Arguments& arguments, const Output& output) {
  const measure::RunRecord a = measure::read_record(arguments.a);
  const measure::RunRecord b = measure::read_record(arguments.b);
  if (const auto differences = measure::differing_conditions(a, b); !differences.empty()) {
    throw InputError(fmt::format("refusing to compare {} and {}: their conditions differ\n  {}",
                                 arguments.a, arguments.b, join(differences, "\n  ")));
  }
  const auto a_times = measure::trusted_times(a, arguments.a);
  const auto b_times = measure::trusted_times(b, arguments.b);
  const bool valid =
      a.measurement.validity == Validity::valid && b.measurement.validity == Validity::valid;
  std::vector<std::string> doubts;
  for (const auto& [record, name] : {std::pair(&a, arguments.a), std::pair(&b, arguments.b)}) {
    if (measure::is_inconclusive_gpu_run(*record))
      doubts.push_back(fmt::format("{}: {}", name, join(record->measurement.reasons, "; ")));
  }
  if (!valid && doubts.empty())
    Output::warning("no GPU was watched, so only the times are compared");

  auto result = measure::compare_times(a_times, b_times, arguments.margin_percent / 100);
  if (!doubts.empty()) result.outcome = Outcome::ambiguous;
  const std::string text =
      doubts.empty()
          ? comparison_text(result, arguments)
          : fmt::format(
                "no verdict: a run is inconclusive, so nothing shows that its clocks held\n  {}\n",
                join(doubts, "\n  "));
  const auto side = [](const std::vector<double>& times, double median) {
    return Json::object({{"runs", times.size()}, {"median_seconds", median}});
  };
  output.result(Json::document({{"verdict", to_string(result.outcome)},
                                {"ratio", result.ratio},
                                {"low", result.low},
                                {"high", result.high},
                                {"confidence", result.confidence},
                                {"validity", valid ? "valid" : "inconclusive"},
                                {"reasons", doubts},
                                {"a", side(a_times, result.a_median_seconds)},
                                {"b", side(b_times, result.b_median_seconds)}}),
                text);
  if (result.outcome == Outcome::ambiguous) return 3;
  return result.outcome == Outcome::slower ? 1 : 0;
}

}  // namespace

void compare(Command& program) {
  Command command =
      program.add("compare", "Say which of two recorded runs is faster, if either is",
                  "  gpuyard run --lock base --repeat 10 --record old.json -- ./old\n"
                  "  gpuyard run --lock base --repeat 10 --record new.json -- ./new\n"
                  "  gpuyard compare old.json new.json\n\n"
                  "Exit status: 0 faster or same, 1 slower, 2 refused, 3 no verdict.\n"
                  "The records of `gpuyard prove` go to `gpuyard fleet compare`.");
  auto& arguments = command.arguments<Arguments>();
  command.option("OLD", arguments.a, "The run record of the baseline").required();
  command.option("NEW", arguments.b, "The run record to compare with the baseline").required();
  command
      .option("--margin", arguments.margin_percent,
              "Count times that differ by less than this as the same")
      .value_name("PERCENT")
      .between(0, 100);
  command.on_run([&arguments](const Output& output) { return compare_records(arguments, output); });
}

}  // namespace gpuyard::cli::commands
