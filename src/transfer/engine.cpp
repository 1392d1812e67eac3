#include "transfer/engine.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "transfer/network.hpp"
#include "transfer/pool.hpp"
#include "transfer/shared_memory.hpp"
#include "transfer/wire/listener.hpp"
#include "transfer/wire/session.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// Deployments fill such a variable from a template, which often spells 0 as "false".
bool is_turned_on(const char* variable) {
  const std::string text = environment(variable).value_or("");
  const std::string value = to_lower(trim(text));
  return std::ranges::none_of(std::array{"", "0", "false", "n", "no", "off"},
                              [&](const char* off) { return value == off; });
}

AgentOptions with_environment(AgentOptions options) {
  if (options.transports.empty()) {
    const std::string names = environment("GPUYARD_TRANSPORTS").value_or("");
    for (const auto name : split(names, ',')) {
      if (!trim(name).empty()) options.transports.push_back(to_lower(trim(name)));
    }
  }
  if (options.address.empty()) {
    options.address = trim(environment("GPUYARD_TRANSFER_ADDRESS").value_or(""));
  }
  if (options.token.empty()) options.token = environment("GPUYARD_TRANSFER_TOKEN").value_or("");
  if (const auto ports = environment("GPUYARD_TRANSFER_PORTS"); options.port == 0 && ports) {
    std::tie(options.port, options.last_port) = parse_port_range(*ports);
  }
  if (options.last_port != 0 && (options.port == 0 || options.last_port < options.port)) {
    throw InputError("last_port needs a port that is not higher");
  }
  options.require_direct |= is_turned_on("GPUYARD_TRANSFER_REQUIRE_DIRECT");
  if (options.copy_threads < 1 || options.copy_threads > 256) {
    throw InputError("copy_threads must be from 1 to 256");
  }
  if (options.tcp_streams < 0 || options.tcp_streams > 64) {
    throw InputError("tcp_streams must be from 0 to 64");
  }
  return options;
}

Identity make_identity(std::string name) {
  if (name.empty() || name.size() > max_name_bytes) {
    throw InputError(fmt::format("an agent's name has 1 to {} bytes", max_name_bytes));
  }
  hmac_sha256("any key", "");  // without OpenSSL, fail now and not in every connection
  return {.name = std::move(name),
          .incarnation = random_number() | 1U,
          .secret = random_bytes(32),
          .own_address = "127.0.0.1"};
}

}  // namespace

TransferEngine::TransferEngine(std::string name, AgentOptions options)
    : options_(with_environment(std::move(options))),
      pid_(::getpid()),
      has_rdma_device_(detail::has_rdma_device()),
      rdma_obstacle_(why_rdma_is_out_of_reach()),
      local_identity_(make_identity(std::move(name))),
      copy_pool_(std::make_shared<Pool>("gpuyard-copy", options_.copy_threads)),
      transports_(make_transports()),
      peers_(*this),
      listener_(std::make_unique<Listener>(
          Credential{local_identity_.incarnation, local_identity_.secret, options_.token},
          [this](int socket, const std::string& caller) { serve(socket, caller); })) {
  listener_->add(listen_local(local_identity_.local_socket_name()));
  if (options_.network) open_network(*options_.network);
}

TransferEngine::~TransferEngine() {
  close_or_warn();
}

void TransferEngine::close_or_warn() noexcept try { close(); } catch (const std::exception& error) {
  warn(std::string("the agent did not close cleanly: ") + error.what());
}

std::vector<std::unique_ptr<Transport>> TransferEngine::make_transports() {
  const auto& wanted = options_.transports;
  std::vector<std::string> known;
  std::vector<std::unique_ptr<Transport>> made;
  for (const auto& [name, make] : transports::all()) {
    known.emplace_back(name);
    if (!wanted.empty() && std::ranges::count(wanted, name) == 0) continue;
    if (auto transport = make(*this)) made.push_back(std::move(transport));
  }
  for (const auto& name : wanted) {
    if (std::ranges::count(known, name) > 0) continue;
    throw InputError(
        fmt::format("'{}' is not a valid transport; GPUYARD_TRANSPORTS and the agent's options "
                    "take {}",
                    name, join(known, ", ")));
  }
  if (made.empty()) {
    throw Unavailable(
        fmt::format("this gpuyard was built without {}; install its development "
                    "package and build again",
                    join(wanted, ", ")));
  }
  std::ranges::sort(made, {}, [](const auto& transport) { return transport->abilities().rank; });
  return made;
}

void TransferEngine::open_network(const NetworkOptions& network) {
  const std::lock_guard closing(closing_mutex_);
  if (closed_) throw Error("the agent is closed");
  if (network_is_open_) throw InputError("the agent's network is open already");
  network_ = network;
  network_identity_ = local_identity_;
  const auto crosses_hosts = [](const auto& one) { return one->abilities().info.crosses_hosts; };
  if (std::ranges::any_of(transports_, crosses_hosts)) {
    const ListeningPlaces places = choose_listening_places(options_.address, network.devices);
    if (!places.warning.empty()) warn(places.warning);
    for (UniqueFd& socket :
         listen_at(places.hosts, options_.port, options_.last_port, network_identity_)) {
      listener_->add(std::move(socket));
    }
  }
  network_is_open_ = true;
}

void TransferEngine::close() {
  const std::lock_guard closing(closing_mutex_);
  if (closed_.exchange(true)) return;
  peers_.close();
  background_.close();
  for (const auto& silent : shut_out(every_region, Deadline::after(default_timeout), nullptr)) {
    if (silent.only_mapped) continue;
    warn(fmt::format("peer '{}' does not answer, and may still access this agent's memory",
                     silent.peer));
  }
  listener_.reset();
  in_flight_.close();
  copy_pool_->close();
  for (const auto& transport : transports_) transport->close();
  inbox_.close();
}

Transport* TransferEngine::find_transport(std::string_view name) const {
  const auto found =
      std::ranges::find_if(transports_, [&](const auto& one) { return one->name() == name; });
  return found != transports_.end() ? found->get() : nullptr;
}

std::string TransferEngine::full_metadata() const {
  Metadata metadata{identity(), regions_.last_serial()};
  for (const auto& region : regions_.index().all()) {
    if (region->is_offered()) metadata.regions.push_back(*region);
  }
  return encode(metadata);
}

void TransferEngine::serve(int socket, const std::string& caller) {
  const auto session = std::make_shared<Session>(*this, socket, caller);
  std::unique_lock lock(mutex_);
  sessions_.push_back(session);
  lock.unlock();
  session->serve();
  lock.lock();
  std::erase(sessions_, session);
}

std::vector<Exposure> TransferEngine::shut_out(std::uint64_t region, Deadline deadline,
                                               const std::shared_ptr<void>& token) {
  std::unique_lock lock(mutex_);
  const auto sessions = sessions_;
  lock.unlock();
  for (const auto& session : sessions) session->revoke(region);
  std::vector<Exposure> silent;
  for (const auto& session : sessions) {
    if (auto exposure = session->fence(region, deadline, token)) silent.push_back(*exposure);
  }
  return silent;
}

RegionPointer TransferEngine::register_memory(const RegionRecord& record,
                                              std::shared_ptr<const Backing> backing) {
  RegionPointer region = regions_.add(record, std::move(backing));
  for (const auto& transport : transports_) transport->registered(region);
  return region;
}

bool TransferEngine::move_to_private_pages(const RegionEntry& region) {
  const auto backing = region.backing();
  if (backing->memory.use_count() == 1) return true;  // the memory is about to be unmapped
  // Another registration of these bytes may have pinned the old pages.
  const Descriptor& range = region.range;
  const auto overlaps = [&](const RegionPointer& other) {
    return other->range.kind == MemoryKind::host &&
           other->range.address < range.address + range.bytes &&
           range.address < other->range.address + other->range.bytes;
  };
  return std::ranges::none_of(regions_.index().all(), overlaps) &&
         make_private(backing->memory.get(), backing->memfd.get(), range.bytes);
}

void TransferEngine::deregister(const RegionPointer& region, Deadline deadline) {
  const std::lock_guard deregistering(region->deregistering);
  if (region->released) return;
  regions_.remove(*region);
  // Whoever may still touch the memory holds this token, and the last of them releases the memory.
  std::shared_ptr<void> token = region->release_token.lock();
  if (!token) {
    region->release_token = token =
        std::shared_ptr<void>(region.get(), [this, kept = region](void*) mutable {
          for (const auto& transport : transports_) transport->forget(*kept);
          std::exchange(kept, nullptr)->set_backing(nullptr);
        });
  }
  const auto jobs = in_flight_.withdraw([&](const TransferJob& job) {
    return std::ranges::count(job.plan().local, region) > 0 ||
           std::ranges::count(job.plan().remote, region) > 0;
  });
  for (const auto& job : jobs) {
    job->fail({State::failed, "a region of the request has been deregistered"}, deadline);
  }
  std::vector<std::string> reasons;
  for (const auto& job : jobs) {
    if (job->drain()) continue;
    job->hold(token);
    reasons = {"a copy is stuck in the kernel or a driver"};
  }
  std::vector<Exposure> silent = shut_out(region->id, deadline, token);
  const std::vector<Exposure> disconnected = region->exposures();
  silent.insert(silent.end(), disconnected.begin(), disconnected.end());
  if (!silent.empty() && reasons.empty() && std::ranges::all_of(silent, &Exposure::only_mapped) &&
      move_to_private_pages(*region)) {
    silent.clear();
  }
  for (const Exposure& exposure : silent) {
    const std::string reason = "no answer from " + exposure.peer;
    if (std::ranges::count(reasons, reason) == 0) reasons.push_back(reason);
  }
  region->released = reasons.empty();
  if (region->released) return;
  if (!disconnected.empty()) keep_forever(token);
  throw Timeout(
      fmt::format("the region at {:#x} may still be touched, so do not reuse its memory: {}",
                  region->range.address, join(reasons, ", ")));
}

void TransferEngine::discard(RegionEntry& region) {
  regions_.remove(region);
  for (const auto& transport : transports_) transport->forget(region);
}

bool TransferEngine::is_news(const std::string& message) {
  const std::lock_guard lock(mutex_);
  // Messages name peers, and a server meets new peers for months.
  if (constexpr std::size_t remembered = 4096; reported_.size() == remembered) reported_.clear();
  return reported_.insert(message).second;
}

void TransferEngine::forget_reports(std::string_view prefix) {
  const std::lock_guard lock(mutex_);
  std::erase_if(reported_, [&](const std::string& message) { return message.starts_with(prefix); });
}

void TransferEngine::log_route(const std::string& line) {
  if (is_news(line)) options_.on_route(line);
}

void TransferEngine::warn(const std::string& message) {
  if (!is_news(message)) return;
  if (options_.on_warning) {
    options_.on_warning(message);
  } else {
    std::fprintf(stderr, "gpuyard: warning: %s\n", printable(message).c_str());
  }
}

}  // namespace gpuyard::transfer::detail
