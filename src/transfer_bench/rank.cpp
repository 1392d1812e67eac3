#include "transfer_bench/rank.hpp"

#include <fmt/format.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/base64.hpp"
#include "base/text.hpp"

namespace gpuyard::transfer_bench {
namespace {

AgentOptions agent_options(const BenchSettings& settings, int rank, const std::string& address,
                           const Observer& observer) {
  AgentOptions options{.address = address,
                       .io_uring = to_upper(settings.text("posix_api_type")) == "URING",
                       .connect_timeout = settings.timeout,
                       .request_timeout = settings.timeout,
                       .on_warning = observer.warning};
  if (!settings.transport.empty()) options.transports = {settings.transport};
  // UCX logs to standard output, where the results go. The team's threads do not read this.
  ::setenv("UCX_LOG_FILE", "stderr", 0);  // NOLINT(concurrency-mt-unsafe)
  const auto devices = settings.list("device_list");
  if (devices.empty() || devices.front() == "all") return options;
  const std::string& device = devices[static_cast<std::size_t>(rank) % devices.size()];
  const std::string name = device.substr(0, device.find(':'));
  const bool is_rdma =
      !name.empty() && exists(std::filesystem::path("/sys/class/infiniband") / name);
  // The other transports also take an address, and the agent checks that.
  const bool is_address = settings.transport != "ucx" && !contains(device, ":");
  if (!is_rdma && !is_address && ::if_nametoindex(name.c_str()) == 0) {
    throw InputError(fmt::format("--device_list: this host has no network or RDMA device '{}'",
                                 printable(device)));
  }
  if (is_rdma || ::if_nametoindex(name.c_str()) != 0)
    options.network = transfer::NetworkOptions{{device}};
  if (!is_rdma && is_address) options.address = device;
  return options;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// What one thread needs of a pair's space for a size. It saturates.
std::uint64_t bytes_needed(const BenchSettings& settings, std::uint64_t block,
                           std::uint64_t batch) {
  std::uint64_t bytes = 0;
  const bool overflows = __builtin_mul_overflow(block, batch, &bytes) ||
                         __builtin_mul_overflow(bytes, settings.depth, &bytes);
  return overflows ? UINT64_MAX : bytes;
}

}  // namespace

Rank::Rank(const BenchSettings& settings, Team& team, const std::string& address,
           std::optional<int> local_rank, const Observer& observer)
    : settings_(settings),
      team_(team),
      observer_(observer),
      agent_(fmt::format("rank {}", team.rank()),
             agent_options(settings, team.rank(), address, observer)) {
  for (int pair = 0; pair < settings.pairs(); ++pair) {
    if (settings.initiator_rank(pair) == team.rank()) own_.push_back({End::initiator, pair});
    if (settings.target_rank(pair) == team.rank()) own_.push_back({End::target, pair});
  }
  open_devices(local_rank);
}

MemoryKind Rank::memory_of(End end) const {
  return end == End::initiator ? settings_.initiator_memory : settings_.target_memory;
}

void Rank::open_devices(std::optional<int> local_rank) {
  std::vector<DeviceId> devices;
  for (Own& own : own_) {
    if (memory_of(own.end) != MemoryKind::device) continue;
    if (devices.empty()) devices = choose_devices(settings_.text("device"));
    int number = own.end == End::initiator ? settings_.initiator_of(own.pair)
                                           : settings_.initiators + settings_.target_of(own.pair);
    if (local_rank && settings_.process_per_device) number = *local_rank;
    own.device = Device::open(devices[static_cast<std::size_t>(number) % devices.size()]);
  }
}

std::uint64_t Rank::room_for_a_pair() const {
  // Both ends of every pair may be on this host, and on one device. A third is left free.
  const auto shares = static_cast<unsigned>(3 * settings_.pairs());
  std::uint64_t room = free_host_bytes() / shares;
  for (const Own& own : own_) {
    if (!own.device) continue;
    const DeviceInfo& info = own.device->info();
    room = std::min({room, own.device->free_bytes().value_or(info.memory_bytes) / shares,
                     info.max_allocation_bytes});
  }
  return room;
}

void Rank::agree_on_slices() {
  constexpr std::uint64_t default_bytes = std::uint64_t{8} << 30U;
  constexpr std::uint64_t scattered_bytes = 512U << 20U;  // more than any cache holds
  constexpr std::uint64_t page = 4096;
  const auto threads = static_cast<unsigned>(settings_.threads);
  const auto slices = static_cast<unsigned>(settings_.pairs()) * threads;
  const auto most =
      bytes_needed(settings_, settings_.block_sizes.back(), settings_.batch_sizes.back());
  slice_bytes_ = settings_.buffer_bytes.value_or(default_bytes) / slices;
  if (settings_.buffer_bytes && most > slice_bytes_) {
    throw InputError(fmt::format(
        "--total_buffer_size leaves {} for each thread of each pair, and the largest size needs {}",
        format_bytes(slice_bytes_), format_bytes(most)));
  }
  // Blocks in order lie at the start, so the rest of a buffer would never be touched.
  if (most < slice_bytes_ && settings_.placement == Placement::in_order) {
    slice_bytes_ = (most + page - 1) / page * page;
  } else if (most < slice_bytes_ && !settings_.buffer_bytes) {
    slice_bytes_ = std::min(slice_bytes_, std::max(2 * most, scattered_bytes / slices));
  }
  std::uint64_t room = room_for_a_pair() / threads;
  for (const Json& other : team_.share(std::min<std::uint64_t>(room, INT64_MAX))) {
    room = std::min(room, other.as<std::uint64_t>());
  }
  if (!settings_.buffer_bytes) {
    slice_bytes_ = std::min(slice_bytes_, room);
  } else if (!own_.front().device && slice_bytes_ * threads * own_.size() > free_host_bytes()) {
    throw Unavailable(fmt::format("--total_buffer_size is more than the {} that are free",
                                  format_bytes(free_host_bytes())));
  }
  // Slices that start on a page suit O_DIRECT.
  const std::uint64_t aligned = slice_bytes_ / page * page;
  if (aligned >= most || slice_bytes_ < most) slice_bytes_ = aligned;
}

void Rank::allocate() {
  const std::uint64_t bytes = slice_bytes_ * static_cast<unsigned>(settings_.threads);
  for (Own& own : own_) {
    if (own.device) {
      own.space = make_device_space(agent_, *own.device, bytes);
    } else if (memory_of(own.end) == MemoryKind::file) {
      own.space = make_file_space(agent_, settings_, own.pair, bytes);
    } else if (memory_of(own.end) == MemoryKind::object) {
      own.space = make_object_space(agent_, settings_);
    } else {
      own.space = make_host_space(agent_, settings_, bytes);
    }
  }
}

Json Rank::introduce() {
  const std::optional<Device>& device = own_.front().device;
  const Json card = Json::object(
      {{"rank", team_.rank()},
       {"role", own_.front().end == End::initiator ? "initiator" : "target"},
       {"host", host_name()},
       {"device", device ? Json(to_string(device->info().id)) : Json()},
       {"device_class", device ? Json(to_string(device->info().device_class)) : Json()}});
  const auto all =
      team_.share(Json::object({{"card", card}, {"metadata", to_base64(agent_.metadata())}}));
  for (Own& own : own_) {
    if (own.end != End::initiator) continue;
    if (settings_.uses_storage()) {
      Space* storage = std::next(&own)->space.get();
      pairings_.push_back(
          {own.pair, *own.space, agent_.self(), std::bind_front(&Space::locate, storage)});
      continue;
    }
    const int rank = settings_.target_rank(own.pair);
    const Peer peer = agent_.add_peer(
        from_base64(all.at(static_cast<std::size_t>(rank)).get<std::string>("metadata")));
    // A rank registers its spaces in the order of their pairs.
    std::size_t place = 0;
    for (int earlier = 0; earlier < own.pair; ++earlier) {
      if (settings_.target_rank(earlier) == rank) ++place;
    }
    pairings_.push_back({own.pair, *own.space, peer,
                         std::bind_front(&Descriptor::slice, peer.regions().at(place))});
  }
  return Json::array(all, [](const Json& other) { return other["card"]; });
}

Json Rank::run_size(const Layout& layout) {
  const bool checks = settings_.is_on("check_consistency");
  for (Own& own : own_) {
    const bool must_exist =
        memory_of(own.end) == MemoryKind::object && own.end != layout.destination();
    if (checks || must_exist) layout.fill(own.end, own.pair, *own.space);
  }
  const auto barrier = [&] { team_.share({}); };
  barrier();
  if (pairings_.empty()) barrier();
  const auto figures =
      team_.share(pairings_.empty() ? Json() : time_requests(agent_, layout, pairings_, barrier));

  std::uint64_t wrong = 0;
  for (Own& own : own_) {
    if (checks && own.end == layout.destination()) {
      wrong += layout.count_wrong(own.end, own.pair, *own.space);
    }
  }
  const auto verdicts = team_.share(wrong);
  const bool consistent = std::ranges::count(verdicts, Json(0)) == std::ssize(verdicts);

  std::vector<double> rates;
  double total = 0;
  for (const Json& other : figures) {
    if (!other.is_null()) total += rates.emplace_back(other.get<double>("gigabytes_per_second"));
  }
  const double capacity = static_cast<double>(settings_.number("link_speed")) * settings_.pairs();
  return Json(figures.front())
      .set("by_initiator", rates)
      .set("aggregate_gigabytes_per_second", total)
      .set("network_utilization_percent", 100 * total / capacity)
      .set("consistent", checks ? Json(consistent) : Json());
}

Json Rank::run() {
  agree_on_slices();
  const auto fits = [&](std::uint64_t block, std::uint64_t batch) {
    return bytes_needed(settings_, block, batch) <= slice_bytes_;
  };
  const std::uint64_t buffer_bytes =
      slice_bytes_ * static_cast<unsigned>(settings_.threads * settings_.pairs());
  if (!fits(settings_.block_sizes.front(), settings_.batch_sizes.front())) {
    throw Unavailable(fmt::format("even the smallest size does not fit in a buffer of {}",
                                  format_bytes(buffer_bytes)));
  }
  if (team_.rank() == 0 && !fits(settings_.block_sizes.back(), settings_.batch_sizes.back())) {
    observer_.warning(fmt::format("sizes that do not fit in a buffer of {} are left out",
                                  format_bytes(buffer_bytes)));
  }
  allocate();
  Json document = Json::document({{"operation", to_string(settings_.operation)},
                                  {"scheme", settings_.scheme},
                                  {"mode", settings_.process_per_device ? "SG" : "MG"},
                                  {"initiator_memory", to_string(settings_.initiator_memory)},
                                  {"target_memory", to_string(settings_.target_memory)},
                                  {"threads", settings_.threads},
                                  {"pipeline_depth", settings_.depth},
                                  {"buffer_bytes", buffer_bytes},
                                  {"rank", team_.rank()},
                                  {"ranks", introduce()}});
  Json::Array rows;
  bool consistent = true;
  for (const std::uint64_t block : settings_.block_sizes) {
    for (const std::uint64_t batch : settings_.batch_sizes) {
      if (!fits(block, batch)) break;
      rows.push_back(run_size({settings_, slice_bytes_, block, batch}));
      consistent = consistent && rows.back()["consistent"] != Json(false);
      if (team_.rank() == 0) observer_.row(document, rows.back());
    }
  }
  return document.set("verdict", consistent ? "pass" : "fail").set("results", std::move(rows));
}

}  // namespace gpuyard::transfer_bench
