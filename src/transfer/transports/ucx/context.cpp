#include "transfer/transports/ucx/context.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "transfer/engine.hpp"
#include "transfer/network.hpp"

namespace gpuyard::transfer::detail {
namespace {

using UcxSettings = std::map<std::string, std::string>;

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

/// Returns whether UCX_TLS allows any transport of a family. `prefixes` starts with UCX's name for
/// the whole family, and goes on with those of its members.
bool ucx_may_use(std::initializer_list<std::string_view> prefixes) {
  const std::string chosen = environment("UCX_TLS").value_or("all");
  if (chosen.starts_with('^')) {
    return std::ranges::count(split(std::string_view(chosen).substr(1), ','), *prefixes.begin()) ==
           0;
  }
  return std::ranges::any_of(split(chosen, ','), [&](std::string_view name) {
    return name == "all" || starts_with_any(name, prefixes);
  });
}

/// Returns gpuyard's own choices, which follow NIXL's. UCX warns of a setting for a transport that
/// it does not open, so each is made only where that transport can be in use.
UcxSettings default_settings(const TransferEngine& engine, const UcxApi& api,
                             const std::string& devices) {
  UcxSettings settings{{"RNDV_THRESH", "inf"}};
  if (api.minor >= 15) settings["MAX_RMA_RAILS"] = "2";
  if (api.minor >= 17) settings["RCACHE_MAX_UNRELEASED"] = "1024";
  // EFA needs the newer address format, and a node with many adapters more memory domains.
  if (api.minor >= 13) settings["ADDRESS_VERSION"] = "v2";
  if (api.minor >= 19) settings["MAX_COMPONENT_MDS"] = "32";
  const bool may_use_verbs = ucx_may_use({"ib", "rc", "dc", "ud", "srd"});
  if (may_use_verbs && engine.has_rdma_device()) {
    settings["IB_PCI_RELAXED_ORDERING"] = "try";
    // The control stream notices a dead peer, so UCX need not give up on one by itself.
    if (api.aborts_on_unconnected_endpoint()) settings["UD_TIMEOUT"] = "1000000m";
  }
  const bool lists_only_rdma = std::ranges::all_of(split(devices, ','), [](std::string_view name) {
    return is_rdma_device(std::string(name.substr(0, name.find(':'))));
  });
  if (ucx_may_use({"tcp"}) && (devices.empty() || !lists_only_rdma)) {
    settings["TCP_CONN_NB"] = "y";  // otherwise an address that drops packets blocks the worker
    const AgentOptions& options = engine.options();
    if (options.last_port > options.port) {
      settings["TCP_PORT_RANGE"] = fmt::format("{}-{}", options.port, options.last_port);
    }
  }
  // With this setting UCX prefers shared memory even between containers, where its wake-ups do not
  // arrive. It is only for the user who has left UCX nothing else.
  if (!may_use_verbs && !ucx_may_use({"tcp"}) &&
      ucx_may_use({"sm", "shm", "mm", "posix", "sysv"})) {
    settings["MM_ERROR_HANDLING"] = "y";
  }
  return settings;
}

void configure(ucp_config_t* config, TransferEngine& engine, const UcxApi& api) {
  const NetworkOptions& network = *engine.network();
  std::vector<std::string> devices = network.devices;
  for (std::string& device : devices) {
    if (is_rdma_device(device)) device += ":1";  // NIXL's lists name no port
  }
  const std::string listed = join(devices, ",");
  if (!listed.empty()) {
    api.check(api.ucp_config_modify(config, "NET_DEVICES", listed.c_str()), "take the device list");
  }
  const auto set = [&](const std::string& name, const std::string& value) {
    return environment(("UCX_" + name).c_str()) ||
           api.ucp_config_modify(config, name.c_str(), value.c_str()) == UCS_OK;
  };
  UcxSettings defaults = default_settings(
      engine, api, listed.empty() ? environment("UCX_NET_DEVICES").value_or("") : listed);
  for (const auto item : split(network.ucx_settings, ',')) {
    if (trim(item).empty()) continue;
    const std::size_t sign = item.find('=');
    std::string name(trim(item.substr(0, sign)));
    if (name.starts_with("UCX_")) name.erase(0, 4);
    if (sign != std::string_view::npos && set(name, std::string(trim(item.substr(sign + 1))))) {
      defaults.erase(name);
    } else {
      engine.warn(fmt::format("{} does not take the setting '{}'", api.description, trim(item)));
    }
  }
  for (const auto& [name, value] : defaults) {
    if (environment(("UCX_" + name).c_str())) continue;
    // Older releases take a component's setting only without its prefix. Newer ones refuse that.
    const bool has_prefix = starts_with_any(name, {"TCP_", "IB_"});
    if (!has_prefix || !set(name.substr(name.find('_') + 1), value)) set(name, value);
  }
}

std::string pinning_advice(const RegionRecord& region) {
  if (region.range.kind == MemoryKind::device) {
    return "; the adapter needs dma-buf or the GPU's peer-memory module";
  }
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "";
  return "; the memlock limit is " + format_bytes(limit.rlim_cur);
}

}  // namespace

UcxGpu gpu_of(const RegionEntry& region) {
  if (region.range.kind != MemoryKind::device) return nullptr;
  const auto* gpu =
      dynamic_cast<const gpuyard::detail::StreamDevice*>(region.backing()->buffer.memory()->device);
  return gpu != nullptr ? gpu->shared_from_this() : nullptr;
}

ucs_memory_type_t ucx_memory_type(const RegionRecord& region) {
  if (region.range.kind != MemoryKind::device) return UCS_MEMORY_TYPE_HOST;
  return region.api == Api::hip ? UCS_MEMORY_TYPE_ROCM : UCS_MEMORY_TYPE_CUDA;
}

UcxDomains domains_of_key(std::string_view key) {
  UcxDomains domains = 0;
  key.copy(reinterpret_cast<char*>(&domains), sizeof domains);
  return domains;
}

GpuScope::GpuScope(const gpuyard::detail::StreamDevice* gpu) {
  try {
    if (gpu != nullptr) current_.emplace(*gpu);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): UCX then reports the broken GPU itself
  }
}

UcxContext::UcxContext(TransferEngine& engine, const UcxGpu& gpu)
    : api_(UcxApi::get()), current_gpu_(gpu.get()), first_gpu_(gpu) {
  const GpuScope scope(gpu.get());
  ucp_config_t* read = nullptr;
  api_.check(api_.ucp_config_read(nullptr, nullptr, &read), "read its configuration");
  const std::shared_ptr<ucp_config_t> config(read, api_.ucp_config_release);
  configure(config.get(), engine, api_);
  // A shared context locks itself, so memory can be pinned while the worker runs.
  const ucp_params_t parameters{
      .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
      .features = UCP_FEATURE_RMA | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
      .mt_workers_shared = 1};
  ucp_context_h context = nullptr;
  api_.check(api_.ucp_init_version(api_.major, api_.minor, &parameters, config.get(), &context),
             "start");
  context_.reset(context, api_.ucp_cleanup);
  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  api_.check(api_.ucp_context_query(context, &attributes), "list its memory types");
  memory_types_ = attributes.memory_types;
}

void UcxContext::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  settled_.wait(lock, [&] {
    return std::ranges::none_of(entries_, [](const auto& entry) { return entry.second.is_busy(); });
  });
  const GpuScope scope(gpu());
  entries_.clear();
  context_.reset();
}

bool UcxContext::is_busy(std::uint64_t region) const {
  const auto entry = entries_.find(region);
  return entry != entries_.end() && entry->second.is_busy();
}

std::shared_ptr<const UcxContext::Pinned> UcxContext::map(const RegionEntry& region,
                                                          const UcxGpu& gpu) const {
  const ucp_mem_map_params_t parameters{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                      UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                        .address = reinterpret_cast<void*>(region.range.address),
                                        .length = region.range.bytes,
                                        .memory_type = ucx_memory_type(region)};
  const GpuScope scope(gpu.get());
  ucp_mem_h handle = nullptr;
  api_.check(api_.ucp_mem_map(context_.get(), &parameters, &handle), "register the memory");
  Pinned mapped{handle, gpu};
  try {
    mapped.domains = domains_of_key(pack_key(mapped));
  } catch (const Unavailable&) {  // NOLINT(bugprone-empty-catch): only a target needs the key
  }
  return {new Pinned(mapped), [&api = api_, context = context_](const Pinned* pinned) {
            const std::unique_ptr<const Pinned> owner(pinned);
            const GpuScope own_scope(pinned->gpu.get());
            api.ucp_mem_unmap(context.get(), pinned->handle);
          }};
}

std::shared_ptr<const UcxContext::Pinned> UcxContext::pin(const RegionEntry& region) {
  const UcxGpu gpu = gpu_of(region);
  std::unique_lock lock(mutex_);
  settled_.wait(lock, [&] { return !is_busy(region.id); });
  if (!region.registered || closed_) {
    throw NotRegistered("a region of the request has been deregistered");
  }
  if (gpu && !first_gpu_) current_gpu_ = (first_gpu_ = gpu).get();
  Entry& entry = entries_[region.id];
  if (entry.is_busy() || entry.retry_at.passed()) {
    entry = {};
    lock.unlock();
    Entry outcome;
    try {
      outcome.pinned = map(region, gpu);
    } catch (const Unavailable& error) {
      // Other regions may go and make room, but each attempt can take seconds.
      outcome = {nullptr, error.what() + pinning_advice(region), Deadline::after(Seconds(30))};
    }
    lock.lock();
    entry = std::move(outcome);
    settled_.notify_all();
  }
  if (!entry.pinned) throw Unavailable(entry.failure);
  return entry.pinned;
}

bool UcxContext::is_settled(const RegionEntry& region) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(region.id);
  return entry != entries_.end() && !entry->second.is_busy() && !entry->second.retry_at.passed();
}

std::shared_ptr<const UcxContext::Pinned> UcxContext::find(const RegionEntry& region) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(region.id);
  return entry != entries_.end() ? entry->second.pinned : nullptr;
}

std::shared_ptr<const UcxContext::Pinned> UcxContext::remove(const RegionEntry& region) {
  std::unique_lock lock(mutex_);
  settled_.wait(lock, [&] { return !is_busy(region.id); });
  const auto entry = entries_.extract(region.id);
  return entry ? entry.mapped().pinned : nullptr;
}

std::string UcxContext::pack_key(const Pinned& pinned) const {
  const GpuScope scope(pinned.gpu.get());
  void* packed = nullptr;
  std::size_t bytes = 0;
  api_.check(api_.ucp_rkey_pack(context_.get(), pinned.handle, &packed, &bytes), "pack a key");
  const std::shared_ptr<void> owner(packed, api_.ucp_rkey_buffer_release);
  return {static_cast<const char*>(packed), bytes};
}

}  // namespace gpuyard::transfer::detail
