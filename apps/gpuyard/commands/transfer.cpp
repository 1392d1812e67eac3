#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "command.hpp"
#include "status_line.hpp"
#include "transfer_bench/run.hpp"
#include "views/transfer_bench.hpp"

namespace gpuyard::cli::commands {
namespace {

namespace bench = gpuyard::transfer_bench;

struct Arguments {
  std::map<std::string, std::optional<std::string>> values;
  std::map<std::string, bool> switches;
  std::map<std::string, bool> switched_off;

  [[nodiscard]] bench::Flags given() const {
    bench::Flags flags;
    for (const auto& [name, value] : values) {
      if (value) flags[name] = *value;
    }
    for (const auto& [name, is_on] : switches) {
      if (is_on) flags[name] = "true";
    }
    for (const auto& [name, is_off] : switched_off) {
      if (is_off) flags[name] = "false";
    }
    return flags;
  }
};

/// Both spellings: with hyphens, and with nixlbench's underscores.
std::string spellings(const std::string& name) {
  std::string hyphenated = name;
  std::ranges::replace(hyphenated, '_', '-');
  return hyphenated == name ? "--" + name : fmt::format("--{},--{}", hyphenated, name);
}

std::string value_name(const bench::FlagSpec& spec) {
  const std::string_view name = spec.name;
  if (name.ends_with("block_size") || name.ends_with("buffer_size")) return "SIZE";
  return parse_integer<unsigned>(spec.fallback) ? "N" : "VALUE";
}

void declare(Command& command, const bench::FlagSpec& spec, Arguments& arguments) {
  using enum bench::FlagSpec::Kind;
  const bool is_switch = spec.kind == on_off || spec.kind == ignored_on_off;
  const std::string help = is_switch || *spec.fallback == 0
                               ? spec.help
                               : fmt::format("{} (default: {})", spec.help, spec.fallback);
  Option option = is_switch
                      ? command.flag(spellings(spec.name), arguments.switches[spec.name], help)
                      : command.option(spellings(spec.name), arguments.values[spec.name], help)
                            .value_name(value_name(spec));
  if (spec.kind == ignored || spec.kind == ignored_on_off) option.hidden();
  if (is_switch) {
    command.flag(std::string("--no") + spec.name, arguments.switched_off[spec.name], "").hidden();
  }
}

int run_bench(const Arguments& arguments, const Output& output) {
  BenchView view;
  const StatusLine status("Measuring transfers");
  const auto print_row = [&](const Json& document, const Json& row) {
    if (!output.wants_json()) output.result({}, view.render(document, row));
  };
  const Json document =
      bench::run(arguments.given(), {Output::progress, Output::warning, print_row});
  if (document.is_null()) return 0;
  output.result(document, "");
  if (document["verdict"] == Json("pass")) return 0;
  Output::error("the data that arrived is not the data that was sent");
  return 1;
}

}  // namespace

void transfer(Command& program) {
  Command command =
      program.add("transfer", "Measure transfers between processes, hosts and files")
          .add(
              "bench", "Sweep block and batch sizes, with nixlbench's flags and columns",
              "  gpuyard transfer bench                # against a peer that it starts here\n"
              "  gpuyard transfer bench --backend tcp --max-block-size 16K --max-batch-size 1024\n"
              "  gpuyard transfer bench --backend POSIX --filepath /scratch --op-type READ\n"
              "  srun -N2 gpuyard transfer bench --initiator-seg-type VRAM --target-seg-type VRAM\n"
              "  gpuyard transfer bench --etcd-endpoints http://localhost:2379 --backend UCX\n"
              "                                        # in two windows, or on two hosts");
  command.errors_are_failures();
  auto& arguments = command.arguments<Arguments>();
  for (const auto& spec : bench::flag_specs()) declare(command, spec, arguments);
  command.on_run([&arguments](const Output& output) { return run_bench(arguments, output); });
}

}  // namespace gpuyard::cli::commands
