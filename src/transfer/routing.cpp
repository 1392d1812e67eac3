#include "transfer/routing.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "transfer/connection.hpp"
#include "transfer/engine.hpp"

namespace gpuyard::transfer::detail {
namespace {

std::optional<Api> common_api(const std::vector<RegionPointer>& regions) {
  if (regions.empty() || regions.front()->range.kind != MemoryKind::device) return std::nullopt;
  const Api api = regions.front()->api;
  const auto agrees = [&](const RegionPointer& region) { return region->api == api; };
  return std::ranges::all_of(regions, agrees) ? std::optional(api) : std::nullopt;
}

Shape shape_of(const TransferPlan& plan, const Connection& connection) {
  return {plan.local_kind,
          plan.remote_kind,
          common_api(plan.local),
          common_api(plan.remote),
          std::ranges::all_of(plan.remote, [](const auto& region) { return region->mappable; }),
          connection.same_host()};
}

Shape as_staged(Shape shape) {
  shape.local = MemoryKind::host;
  if (shape.remote == MemoryKind::device) shape.remote = MemoryKind::host;
  shape.local_api = shape.remote_api = std::nullopt;
  return shape;
}

/// Returns whether a plan's device memory is that of a GPU. Staging a CPU device loses nothing.
bool has_gpu_memory(const TransferPlan& plan) {
  if (plan.local_kind != MemoryKind::device) return plan.remote_kind == MemoryKind::device;
  return plan.local.front()->backing()->owning_device().info().device_class == DeviceClass::gpu;
}

std::string opening_of_route(const TransferEngine& engine, const Connection& connection) {
  return fmt::format("agent '{}' reaches '{}' over", engine.identity().name,
                     connection.peer_name());
}

std::string opening_of_shortfall(const Connection& connection) {
  return fmt::format("with peer '{}' over", connection.peer_name());
}

/// PassedOver lists the transports that were not used for one reason.
struct PassedOver {
  std::string why;
  std::vector<std::string> transports;
};

class Router {
 public:
  Router(TransferEngine& engine, const std::shared_ptr<Connection>& connection, TransferPlan& plan,
         Mode mode)
      : engine_(engine), connection_(connection), plan_(plan), mode_(mode) {}

  /// Returns nothing if the choice would have to wait.
  std::optional<Binding> choose(const Shape& shape) {
    auto binding = first_that_works(shape, false);
    const bool has_device = shape.local == MemoryKind::device || shape.remote == MemoryKind::device;
    if (!binding && !must_wait_ && has_device) binding = first_that_works(as_staged(shape), true);
    if (binding || must_wait_) return binding;
    throw Unavailable(
        fmt::format("no transport can {} between local {} and remote {} memory of '{}'; {}",
                    to_string(plan_.operation), to_string(shape.local), to_string(shape.remote),
                    connection_->peer_name(), reason("", true)));
  }

  /// Returns how the route is slower than this machine should allow, or "" if it is not.
  [[nodiscard]] std::string shortfall(const Binding& binding) const {
    std::vector<std::string> parts;
    if (binding.route.staged && has_gpu_memory(binding.plan)) {
      parts.emplace_back("GPU memory is staged through the host");
    }
    std::string why = binding.route.reason;
    if (expects_rdma() && !host_link_->why_not_rdma().empty()) {
      parts.emplace_back("this host's RDMA devices are not used");
      if (engine_.find_transport("ucx") == nullptr) why += "; this gpuyard was built without UCX";
      if (binding.route.transport == "ucx") why += "; " + host_link_->why_not_rdma();
    }
    if (parts.empty()) return "";
    return fmt::format("{} {}, {}; {}", opening_of_shortfall(*connection_), binding.route.transport,
                       join(parts, ", and "), why);
  }

  [[nodiscard]] std::string describe(const Route& route) const {
    return fmt::format("{} {}{}{}; {}", opening_of_route(engine_, *connection_), route.transport,
                       route.lanes.empty() ? "" : " on " + route.lanes,
                       route.staged ? ", staged" : "", route.reason);
  }

 private:
  /// A user who leaves `ucx` out of the transports has chosen the slower route.
  [[nodiscard]] bool expects_rdma() const {
    const auto& allowed = engine_.options().transports;
    const bool host_has_rdma = engine_.has_rdma_device() || !engine_.rdma_obstacle().empty();
    return !connection_->same_host() && host_has_rdma &&
           (allowed.empty() || std::ranges::count(allowed, "ucx") > 0);
  }

  void pass_over(const std::string& transport, const std::string& why) {
    auto group = std::ranges::find(passed_over_, why, &PassedOver::why);
    if (group == passed_over_.end()) group = passed_over_.insert(group, {why});
    if (std::ranges::count(group->transports, transport) == 0)
      group->transports.push_back(transport);
  }

  std::optional<Binding> first_that_works(const Shape& shape, bool staged) {
    for (const auto& transport : engine_.transports()) {
      const TransportInfo& info = transport->abilities().info;
      if (std::ranges::count(info.remote_kinds, shape.remote) == 0) continue;
      const bool reaches_peer = shape.same_host || info.crosses_hosts;
      // Such a transport gets its turn with staging, so it is not reported as passed over.
      const bool needs_staging =
          shape.local != MemoryKind::host && !transport->abilities().moves_device_memory;
      if (reaches_peer && needs_staging) continue;
      std::string why =
          reaches_peer ? transport->unsupported_reason(shape) : "the peer is on another host";
      if (why.empty()) {
        if (auto binding = attempt(*transport, staged, why); binding || must_wait_) return binding;
      }
      pass_over(info.name, why);
    }
    return std::nullopt;
  }

  std::optional<Binding> attempt(Transport& transport, bool staged, std::string& why) try {
    const bool may_wait = mode_ == Mode::blocking;
    auto link = may_wait ? connection_->link(transport, staged)
                         : connection_->existing_link(transport, staged);
    must_wait_ = !link;
    if (must_wait_) return std::nullopt;
    host_link_ = staged ? connection_->link(transport, false) : link;
    // A staged batch that had to ask for a key could not be cancelled while the peer is frozen.
    TransferPlan keys;
    if (staged && plan_.remote_kind == MemoryKind::host) keys.remote = plan_.remote;
    TransferPlan& direct = staged ? keys : plan_;
    if (!direct.remote.empty()) {
      must_wait_ = !may_wait && !connection_->is_prepared(transport, *host_link_, direct);
      if (must_wait_) return std::nullopt;
      connection_->prepare(transport, *host_link_, direct);
    }
    if (staged) {
      plan_.grants.clear();
      link->cut(plan_);
    }
    return Binding{
        connection_,
        std::move(link),
        std::move(plan_),
        {transport.name(), staged, reason(transport.name(), staged), host_link_->lanes()}};
  } catch (const PeerLost&) {
    throw;
  } catch (const Timeout&) {
    throw;
  } catch (const Unavailable& error) {
    why = error.what();
    return std::nullopt;
  }

  /// Returns Route::reason.
  [[nodiscard]] std::string reason(const std::string& chosen, bool staged) const {
    std::vector<std::string> parts;
    for (auto [why, names] : passed_over_) {
      std::ranges::replace(names, chosen, "direct " + chosen);
      const std::string last = names.back();
      names.pop_back();
      const std::string subject =
          names.empty() ? last + " is" : join(names, ", ") + " and " + last + " are";
      parts.push_back(fmt::format("{} not used because {}", subject, why));
    }
    if (!engine_.options().transports.empty()) {
      parts.push_back("the choice is restricted to " + join(engine_.options().transports, ", "));
    }
    if (!parts.empty()) return join(parts, "; ");
    return staged ? "no transport moves such memory directly"
                  : "it is the first choice for this memory";
  }

  TransferEngine& engine_;
  const std::shared_ptr<Connection>& connection_;
  TransferPlan& plan_;
  const Mode mode_;
  bool must_wait_ = false;
  std::shared_ptr<Link> host_link_;  ///< This is the chosen link, or the one below its staging.
  std::vector<PassedOver> passed_over_;
};

}  // namespace

std::optional<Binding> route(TransferEngine& engine, PeerState& peer,
                             const std::shared_ptr<Connection>& connection, TransferPlan& plan,
                             Mode mode) {
  if (plan.descriptors == 0) {
    return Binding{connection,
                   std::make_shared<NoLink>(),
                   std::move(plan),
                   {"none", false, "the request has no descriptors"}};
  }
  if (connection->same_process() && !peer.is_self()) require_no_overlap(plan);
  Router router(engine, connection, plan, mode);
  auto binding = router.choose(shape_of(plan, *connection));
  if (!binding) return std::nullopt;
  if (const std::string shortfall = router.shortfall(*binding); !shortfall.empty()) {
    if (engine.options().require_direct) {
      throw Unavailable("GPUYARD_TRANSFER_REQUIRE_DIRECT forbids this route: " + shortfall);
    }
    engine.warn(shortfall);
  }
  if (engine.options().on_route && peer.is_new_route(binding->route)) {
    engine.log_route(router.describe(binding->route));
  }
  return binding;
}

void connect_early_links(TransferEngine& engine, PeerState& peer, Connection& connection) try {
  for (const auto& transport : engine.transports()) {
    if (connection.retry_link(*transport)) {
      // The log must show the better route, and the slower one again after the next fault.
      peer.forget_routes();
      engine.forget_reports(opening_of_route(engine, connection));
      engine.forget_reports(opening_of_shortfall(connection));
    }
    if (transport->abilities().connects_early && transport->unsupported_reason({}).empty()) {
      connection.link(*transport, false);
    }
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the declaration
}

void fetch_keys(TransferEngine& engine, const std::shared_ptr<Connection>& connection,
                const ResolvedList& list) try {
  TransferPlan plan{.local_kind = list.kind, .remote_kind = list.kind, .remote = list.regions};
  Shape shape = shape_of(plan, *connection);
  shape.local_api = shape.remote_api;
  Router(engine, connection, plan, Mode::blocking).choose(shape);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the declaration
}

}  // namespace gpuyard::transfer::detail
