#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "command.hpp"
#include "destinations.hpp"
#include "report/run/page.hpp"
#include "views/clocks.hpp"

namespace gpuyard::cli::commands {
namespace {

struct Arguments {
  std::string record;
  std::optional<std::string> out;
};

/// Draws the core clock over the whole run. Each column shows its lowest sample, so that no dip is
/// lost.
std::string clock_line(const MeasuredGpu& measured) {
  const std::vector<Sample>& samples = measured.samples;
  std::vector<Sample::Value> columns(std::min<std::size_t>(samples.size(), 50));
  Sample::Value top;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const auto mhz = samples[index].core_mhz;
    Sample::Value& column = columns[index * columns.size() / samples.size()];
    if (mhz) column = std::min(column.value_or(*mhz), *mhz);
    top = std::max(top, mhz);
  }
  return fmt::format("{}  {}  top {}\n", to_string(measured.gpu.pci),
                     sparkline(columns, std::max(top.value_or(0), minimum_top_mhz)),
                     whole(top, " MHz"));
}

int draw(const Arguments& arguments, const Output& output) {
  const measure::RunRecord record = measure::read_record(arguments.record);
  const std::filesystem::path page =
      arguments.out.value_or(std::filesystem::path(arguments.record).replace_extension(".html"));
  require_distinct({page}, {arguments.record});
  require_writable(page, "the page");
  const MeasurementResult& result = record.measurement;
  std::string text = fmt::format("{}\n", to_string(result.validity));
  for (const std::string& reason : result.reasons) text += "  " + printable(reason) + '\n';
  for (const MeasuredGpu& measured : result.gpus) text += clock_line(measured);
  write_user_file(page, report::run_page(record));
  output.result(Json::document({{"page", page.native()},
                                {"validity", to_string(result.validity)},
                                {"reasons", result.reasons}}),
                fmt::format("{}The timeline is in {}\n", text, page.native()));
  return 0;
}

}  // namespace

void report(Command& program) {
  Command command = program.add("report", "Draw the timeline of a recorded run",
                                "  gpuyard run --record run.json -- ./benchmark\n"
                                "  gpuyard report run.json");
  auto& arguments = command.arguments<Arguments>();
  command.option("RECORD", arguments.record, "The record that `gpuyard run --record` wrote")
      .required();
  command
      .option("-o,--out", arguments.out,
              "Write the HTML page to this file (default: the record's name, with .html)")
      .value_name("FILE");
  command.on_run([&arguments](const Output& output) { return draw(arguments, output); });
}

}  // namespace gpuyard::cli::commands
