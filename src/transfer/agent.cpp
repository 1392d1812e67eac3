#include "gpuyard/transfer/agent.hpp"

#include <fmt/format.h>

#include <limits>

#include "transfer/engine.hpp"
#include "transfer/shared_memory.hpp"
#include "transfer/transports/file/open_file.hpp"
#include "transfer/transports/s3/client.hpp"

namespace gpuyard::transfer {
namespace {

using detail::Backing;
using detail::ResolvedList;

void require_range(const Descriptor& range) {
  if (range.bytes == 0) throw InputError("cannot register an empty region");
  if (range.address + range.bytes < range.address) {
    throw InputError("cannot register a region that runs past the end of the address space");
  }
}

/// Names memory that has no address, far above any real one.
std::uint64_t made_up_address(std::uint64_t bytes) {
  static std::atomic<std::uint64_t> next = std::uint64_t{1} << 60U;
  constexpr std::uint64_t page = 4096;
  return next.fetch_add((bytes / page + 2) * page);
}

void require_same_agent(const std::shared_ptr<detail::TransferEngine>& ours,
                        const std::shared_ptr<detail::TransferEngine>& theirs, const char* handle) {
  if (ours != theirs) {
    throw InputError(fmt::format("{} is not one of agent '{}'", handle, ours->identity().name));
  }
}

}  // namespace

Agent::Agent(std::string name, AgentOptions options)
    : engine_(std::make_shared<detail::TransferEngine>(std::move(name), std::move(options))) {}

Agent& Agent::operator=(Agent&& other) noexcept {
  if (this == &other) return *this;
  if (engine_) engine_->close_or_warn();
  engine_ = std::move(other.engine_);
  return *this;
}

Agent::~Agent() {
  if (engine_) engine_->close_or_warn();
}

void Agent::close() {
  if (engine_) engine_->close();
}

const std::shared_ptr<detail::TransferEngine>& Agent::engine() const {
  if (!engine_ || engine_->is_closed()) throw Error("the agent is closed");
  return engine_;
}

const std::string& Agent::name() const {
  return (engine_ ? engine_ : engine())->identity().name;
}

void Agent::open_network(const NetworkOptions& network) {
  engine()->open_network(network);
}

std::vector<TransportInfo> Agent::transports() const {
  std::vector<TransportInfo> list;
  for (const auto& transport : engine()->transports()) list.push_back(transport->abilities().info);
  return list;
}

Region Agent::allocate(std::uint64_t bytes, Access access) {
  require_range({.bytes = bytes});
  auto backing = std::make_shared<Backing>();
  backing->memfd = detail::make_shared_memory(bytes);
  backing->memory = detail::map_shared_memory(backing->memfd.get(), bytes, true);
  const auto range = Descriptor::host(backing->memory.get(), bytes);
  return {engine(),
          engine()->register_memory({.range = range, .access = access, .mappable = true}, backing)};
}

Region Agent::register_host(void* data, std::uint64_t bytes, Access access) {
  const auto range = Descriptor::host(data, bytes);
  require_range(range);
  if (data == nullptr) throw InputError("cannot register a null pointer");
  return {engine(), engine()->register_memory({.range = range, .access = access}, nullptr)};
}

Region Agent::register_device(const Device& device, const Buffer& buffer, Access access,
                              std::optional<std::uint64_t> id) {
  require_range({.bytes = buffer.size()});
  const DeviceId owner = device.info().id;
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.address());
  const Descriptor range{MemoryKind::device,
                         address != 0 ? address : made_up_address(buffer.size()), buffer.size(),
                         id.value_or(static_cast<std::uint64_t>(owner.index))};
  return {engine(), engine()->register_memory({.range = range, .access = access, .api = owner.api},
                                              std::make_shared<Backing>(Backing{device, buffer}))};
}

Region Agent::register_file(int fd, std::uint64_t offset, std::optional<std::uint64_t> bytes) {
  constexpr std::uint64_t last_offset = std::numeric_limits<off_t>::max();
  if (offset >= last_offset || bytes.value_or(0) > last_offset - offset) {
    throw InputError("cannot register a region that runs past the largest file offset");
  }
  const Descriptor range{MemoryKind::file, offset, bytes.value_or(last_offset - offset),
                         static_cast<std::uint64_t>(fd)};
  require_range(range);
  auto backing = std::make_shared<Backing>(Backing{.file = detail::OpenFile::of(fd)});
  return {engine(), engine()->regions().add({.range = range}, std::move(backing))};
}

Region Agent::register_object(const Bucket& bucket, std::string key,
                              std::optional<std::uint64_t> id) {
  static std::atomic<std::uint64_t> next_id = std::uint64_t{1} << 60U;
  detail::require_object_key(key);
  const Descriptor range{MemoryKind::object, 0, std::numeric_limits<std::int64_t>::max(),
                         id ? *id : next_id++};
  auto backing =
      std::make_shared<Backing>(Backing{.bucket = bucket.client(), .key = std::move(key)});
  return {engine(), engine()->regions().add({.range = range}, std::move(backing))};
}

std::string Agent::metadata() const {
  return engine()->full_metadata();
}

std::string Agent::partial_metadata(std::span<const Region* const> regions) const {
  detail::Metadata metadata{engine()->identity()};
  for (const Region* region : regions) {
    if (region == nullptr) throw InputError("a region is null");
    require_same_agent(engine_, region->engine_, "a region");
    if (!region->entry_->registered) throw NotRegistered("a region has been deregistered");
    if (!region->entry_->is_offered()) {
      throw InputError("an object, a file or a local-only region cannot be offered to peers");
    }
    metadata.regions.push_back(*region->entry_);
  }
  return encode(metadata);
}

Peer Agent::add_peer(std::string_view metadata) {
  return {engine(), engine()->peers().add(metadata)};
}

std::optional<Peer> Agent::find_peer(std::string_view peer_name) const {
  auto state = engine()->peers().find(peer_name);
  return state ? std::optional(Peer(engine_, std::move(state))) : std::nullopt;
}

bool Agent::remove_peer(std::string_view peer_name, Mode mode) {
  return engine()->peers().remove(peer_name, std::nullopt, mode);
}

Peer Agent::self() const {
  return {engine(), engine()->peers().self()};
}

PreparedList Agent::prepare(const DescriptorList& local) const {
  return {engine(), nullptr,
          std::make_shared<ResolvedList>(resolve(local, engine()->regions().index(), name()))};
}

PreparedList Agent::prepare(const Peer& peer, const DescriptorList& remote) const {
  require_same_agent(engine(), peer.engine_, "the peer");
  auto list =
      std::make_shared<const ResolvedList>(resolve(remote, peer.state_->regions(), peer.name()));
  peer.state_->prepare_in_background(list);
  return {engine_, peer.state_, std::move(list)};
}

Request Agent::request(Operation operation, const DescriptorList& local, const Peer& peer,
                       const DescriptorList& remote, Mode mode) {
  require_same_agent(engine(), peer.engine_, "the peer");
  const ResolvedList ours = resolve(local, engine_->regions().index(), name());
  const ResolvedList theirs = resolve(remote, peer.state_->regions(), peer.name());
  return {engine_, peer.state_->make_job(detail::make_plan(operation, {ours}, {theirs}), mode)};
}

Request Agent::request(Operation operation, const PreparedList& local,
                       std::span<const std::uint64_t> local_indices, const PreparedList& remote,
                       std::span<const std::uint64_t> remote_indices, Mode mode) {
  require_same_agent(engine(), local.engine_, "the local list");
  require_same_agent(engine_, remote.engine_, "the remote list");
  if (local.peer_ && local.peer_ != engine_->peers().self()) {
    throw InputError("the local list was prepared for a peer");
  }
  if (!remote.peer_) throw InputError("the remote list was prepared without a peer");
  auto plan =
      detail::make_plan(operation, {*local.list_, local_indices}, {*remote.list_, remote_indices});
  return {engine_, remote.peer_->make_job(std::move(plan), mode)};
}

void Agent::notify(const Peer& peer, std::string message) {
  request(Operation::write, {}, peer, {}).run({.notification = std::move(message)});
}

std::vector<Notification> Agent::take_notifications(Seconds timeout) {
  return engine()->inbox().take(Deadline::after(timeout));
}

int Agent::notification_fd() const {
  return engine()->inbox().fd();
}

}  // namespace gpuyard::transfer
