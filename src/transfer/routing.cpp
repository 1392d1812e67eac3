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

/// For a request that carries only a notification.
struct NoLink final : Link {
  NoLink() : Link({1, 1}, {30e-6, 0, 1}) {}
  void start(const std::shared_ptr<TransferJob>& /*job*/) override {}
};

class Router {
 public:
  Router(TransferEngine& engine, std::shared_ptr<Connection> connection, TransferPlan plan)
      : engine_(engine), connection_(std::move(connection)), plan_(std::move(plan)) {}

  std::shared_ptr<TransferJob> choose() {
    if (plan_.descriptors == 0) {
      return std::make_shared<TransferJob>(engine_, connection_, std::make_shared<NoLink>(),
                                           std::move(plan_),
                                           Route{"none", false, "the request has no descriptors"});
    }
    const Shape shape = shape_of(plan_, *connection_);
    if (auto job = first_that_works(shape, false)) return job;
    if (shape.local == MemoryKind::device || shape.remote == MemoryKind::device) {
      if (auto job = first_that_works(as_staged(shape), true)) return job;
    }
    throw Unavailable(
        fmt::format("no transport can {} between local {} and remote {} memory of "
                    "'{}': {}",
                    to_string(plan_.operation), to_string(shape.local), to_string(shape.remote),
                    connection_->peer_name(), reason()));
  }

 private:
  std::shared_ptr<TransferJob> first_that_works(const Shape& shape, bool staged) {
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
        if (auto job = attempt(*transport, staged, why)) return job;
      }
      passed_over_.push_back(info.name + ": " + why);
    }
    return nullptr;
  }

  std::shared_ptr<TransferJob> attempt(Transport& transport, bool staged, std::string& why) try {
    auto link = connection_->link(transport, staged);
    if (staged) {
      plan_.grants.clear();
      link->cut(plan_);
    } else {
      connection_->prepare(transport, *link, plan_);
    }
    return std::make_shared<TransferJob>(engine_, connection_, std::move(link), std::move(plan_),
                                         Route{transport.name(), staged, reason()});
  } catch (const PeerLost&) {
    throw;
  } catch (const Timeout&) {
    throw;
  } catch (const Unavailable& error) {
    why = error.what();
    return nullptr;
  }

  [[nodiscard]] std::string reason() const {
    std::vector<std::string> parts = passed_over_;
    if (!engine_.options().transports.empty()) {
      parts.push_back("the choice is restricted to " + join(engine_.options().transports, ", "));
    }
    return parts.empty() ? "it is the first choice for this memory" : join(parts, "; ");
  }

  TransferEngine& engine_;
  std::shared_ptr<Connection> connection_;
  TransferPlan plan_;
  std::vector<std::string> passed_over_;
};

}  // namespace

std::shared_ptr<TransferJob> route(TransferEngine& engine, PeerState& peer, TransferPlan plan) {
  return Router(engine, peer.connection(), std::move(plan)).choose();
}

}  // namespace gpuyard::transfer::detail
