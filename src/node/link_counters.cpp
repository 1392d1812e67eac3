#include "node/link_counters.hpp"

#include <fmt/format.h>

#include <future>
#include <map>
#include <thread>

#include "host/machine.hpp"
#include "host/parse.hpp"
#include "host/tree/tree.hpp"
#include "node/discovery.hpp"
#include "node/endpoint.hpp"
#include "node/error_counters.hpp"
#include "node/host.hpp"
#include "node/query.hpp"
#include "node/vendor.hpp"

namespace gpuyard::node {
namespace {

constexpr auto nic_counter_files = std::to_array<std::string_view>(
    {"counters/link_downed", "counters/excessive_buffer_overrun_errors",
     "counters/local_link_integrity_errors", "counters/symbol_error",
     "counters/link_error_recovery", "counters/port_rcv_errors", "counters/port_xmit_discards",
     "hw_counters/rnr_nak_retry_err", "hw_counters/roce_slow_restart",
     "hw_counters/local_ack_timeout_err"});

void append(LinkCounters& all, const LinkCounters& more) {
  all.counters.insert(all.counters.end(), more.counters.begin(), more.counters.end());
  all.unread.insert(all.unread.end(), more.unread.begin(), more.unread.end());
}

bool is_read_through_library(const Gpu& gpu) {
  return traits_of(gpu.vendor).reads_through_library;
}

LinkCounters read_from_sysfs(const Root& root, const Inventory& inventory) {
  LinkCounters all;
  for (const Gpu& gpu : inventory.gpus) {
    if (!has_error_counters(gpu) || is_read_through_library(gpu)) continue;
    append(all, vendor_of(gpu.vendor).read_link_counters(root, gpu));
  }
  for (const Nic& nic : inventory.nics) {
    if (nic.has_active_port()) append(all, read_nic_counters(root, nic));
  }
  for (const Endpoint& endpoint : working_endpoints(inventory)) {
    for (const std::string& directory : endpoint.directories()) {
      const auto count =
          host::Properties(root, directory + "/aer_dev_correctable", ' ').number("TOTAL_ERR_COR");
      if (!count) continue;  // The rule for the totals reports this gap.
      all.counters.push_back({pcie_corrected_errors, std::string(host::name_of(directory)), *count,
                              endpoint.gpu_address(), endpoint.nic_name()});
    }
  }
  return all;
}

std::vector<Gpu> gpus_to_ask(const Inventory& inventory) {
  std::vector<Gpu> gpus = inventory.gpus;
  std::erase_if(gpus, [](const Gpu& gpu) {
    return !has_error_counters(gpu) || !is_read_through_library(gpu) || gpu.unresponsive ||
           gpu.units.empty();
  });
  return gpus;
}

LinkCounters ask_libraries(std::string_view query, const Root& root, const std::vector<Gpu>& gpus) {
  LinkCounters all;
  for (const auto& answer : query_gpus(query, root, gpus, Deadline::after(Seconds(20)))) {
    append(all,
           answer ? from_json<LinkCounters>(*answer) : LinkCounters{.unread = {answer.absence()}});
  }
  return all;
}

Reading<LinkCounters> replay_growth(const Root& root) try {
  if (const auto saved = read_saved(root, saved_growth)) return from_json<LinkCounters>(*saved);
  return Absence{Absence::Cause::missing, "the capture does not show how the counters grew"};
} catch (const InputError& error) {
  return Absence{Absence::Cause::malformed, saved_path(saved_growth) + ": " + error.what()};
}

}  // namespace

void describe(JsonFields& field, LinkCounter& counter) {
  field.required("kind", counter.kind);
  field("place", counter.place);
  field.required("count", counter.count);
  field("gpu", counter.gpu);
  field("nic", counter.nic);
}

void describe(JsonFields& field, LinkCounters& counters) {
  field.schema("the links' error counters");
  field("counters", counters.counters);
  field("unread", counters.unread);
  field("seconds", counters.seconds);
}

LinkCounters read_nic_counters(const Root& root, const Nic& nic) {
  LinkCounters all;
  for (const NicPort& port : nic.ports) {
    for (const std::string_view file : nic_counter_files) {
      const std::string path = host::join_path(port_directory(nic, port), file);
      if (const auto count = root.number(path)) {
        all.counters.push_back({.kind = std::string(host::name_of(file)),
                                .place = fmt::format("port {}", port.number),
                                .count = *count,
                                .nic = nic.name});
      } else if (count.is(Absence::Cause::timed_out)) {
        // Drivers keep different counters, and answer for the others with an error or "N/A".
        all.unread.push_back(count.absence());
      }
    }
  }
  return all;
}

LinkCounters read_link_counters(const Root& root, const Inventory& inventory) {
  LinkCounters all = read_from_sysfs(root, inventory);
  if (host::is_this_machine(root)) {
    append(all, ask_libraries(link_counters_query, root, gpus_to_ask(inventory)));
  }
  return all;
}

LinkCounters growth_between(const LinkCounters& before, const LinkCounters& after, double seconds) {
  const auto key_of = [](const LinkCounter& counter) {
    return std::tuple(counter.gpu, counter.nic, counter.place, counter.kind);
  };
  std::map<decltype(key_of({})), std::uint64_t> earlier;
  for (const LinkCounter& counter : before.counters) earlier[key_of(counter)] = counter.count;

  LinkCounters growth{.unread = after.unread.empty() ? before.unread : after.unread,
                      .seconds = seconds};
  for (const LinkCounter& counter : after.counters) {
    const auto found = earlier.find(key_of(counter));
    if (found == earlier.end() || counter.count <= found->second) continue;
    growth.counters.emplace_back(counter).count -= found->second;
  }
  return growth;
}

LinkCounters growth_over_a_pause(const std::function<LinkCounters()>& read) {
  const Stopwatch watch;
  const LinkCounters before = read();
  std::this_thread::sleep_for(Seconds(1 - watch.seconds()));
  const double seconds = watch.seconds();
  return growth_between(before, read(), seconds);
}

Reading<LinkCounters> measure_growth(const Root& root, const Inventory& inventory, bool may_pause) {
  std::vector<Gpu> linked = gpus_to_ask(inventory);
  std::erase_if(linked, [&](const Gpu& gpu) {
    return std::ranges::none_of(inventory.links, [&](const Link& link) {
      return link.from == gpu.pci || link.to == gpu.pci;
    });
  });
  const bool has_links =
      !linked.empty() || std::ranges::any_of(inventory.nics, &Nic::has_active_port);
  if (!host::is_this_machine(root)) {
    const auto saved = replay_growth(root);
    return has_links || !saved.is(Absence::Cause::missing) ? saved : LinkCounters{};
  }

  const auto read = [&] { return read_from_sysfs(root, inventory); };
  if (!has_links && std::ranges::none_of(read().counters, &LinkCounter::count)) {
    return LinkCounters{};
  }
  if (!may_pause)
    return Absence{Absence::Cause::unsupported,
                   "the deadline left no time to read the counters twice"};
  // The libraries take their pause in the helper process, at the same time as this one.
  auto asked = std::async(std::launch::async,
                          [&] { return ask_libraries(link_growth_query, root, linked); });
  LinkCounters growth = growth_over_a_pause(read);
  append(growth, asked.get());
  return growth;
}

}  // namespace gpuyard::node
