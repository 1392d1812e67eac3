#include "views/transfer_bench.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace gpuyard::cli {
namespace {

struct Cell {
  std::string heading;
  std::string value;
};

std::vector<Cell> cells_of(const Json& document, const Json& row) {
  const auto fixed = [](const Json& number, int digits) {
    return fmt::format("{:.{}f}", number.as<double>(), digits);
  };
  std::vector<Cell> cells{{"Block Size (B)", row["block_bytes"].dump()},
                          {"Batch Size", row["batch"].dump()},
                          {"B/W (GB/Sec)", fixed(row["gigabytes_per_second"], 6)}};
  if (row["by_initiator"].items().size() > 1) {
    cells.push_back({"Aggregate B/W (GB/Sec)", fixed(row["aggregate_gigabytes_per_second"], 6)});
    if (document["scheme"] == Json("pairwise")) {
      cells.push_back({"Network Util (%)", fixed(row["network_utilization_percent"], 1)});
    }
  }
  cells.push_back({"Avg Lat. (us)", fixed(row["latency_us"], 1)});
  for (const auto& [phase, key] :
       {std::pair("Prep", "prepare_us"), {"Post", "post_us"}, {"Tx", "transfer_us"}}) {
    cells.push_back({fmt::format("Avg {} (us)", phase), fixed(row[key]["mean"], 1)});
    cells.push_back({fmt::format("P99 {} (us)", phase), fixed(row[key]["p99"], 1)});
  }
  if (!row["consistent"].is_null()) {
    cells.push_back({"Data", row.get<bool>("consistent") ? "ok" : "WRONG"});
  }
  return cells;
}

std::string describe(const Json& document, const Json& row) {
  const auto text = [&](const char* key) { return document.get<std::string>(key); };
  std::string lines = fmt::format(
      "{} {}: {} memory {} {}, {}, {}, a buffer of {}\n", text("scheme"), text("operation"),
      text("initiator_memory"), text("operation") == "write" ? "to" : "from",
      text("target_memory") + (text("target_memory") == "file" ? "s" : " memory"), text("mode"),
      counted(document.get<std::size_t>("threads"), "thread"),
      format_bytes(document.get<std::uint64_t>("buffer_bytes")));
  for (const Json& rank : document["ranks"].items()) {
    lines += fmt::format("rank {}: {} on {}", rank.get<int>("rank"), rank.get<std::string>("role"),
                         printable(rank.get<std::string>("host")));
    if (!rank["device"].is_null()) lines += ", " + rank.get<std::string>("device");
    lines += rank["device_class"] == Json("cpu") ? " (a CPU device, not a GPU)\n" : "\n";
  }
  return lines + fmt::format("transport: {}{}{}; {}\n\n", row.get<std::string>("transport"),
                             row["lanes"].is_null() ? "" : " on " + row.get<std::string>("lanes"),
                             row.get<bool>("staged") ? ", staged through pinned memory" : "",
                             row.get<std::string>("reason"));
}

}  // namespace

std::string BenchView::render(const Json& document, const Json& row) {
  std::string headings;
  std::string values;
  for (const auto& [heading, value] : cells_of(document, row)) {
    headings += heading + "  ";
    values += fmt::format("{:<{}} ", value, heading.size() + 1);
  }
  headings = trim(headings);
  values = std::string(trim(values)) + '\n';
  if (std::exchange(started_, true)) return values;
  return describe(document, row) + headings + '\n' + std::string(headings.size(), '-') + '\n' +
         values;
}

}  // namespace gpuyard::cli
