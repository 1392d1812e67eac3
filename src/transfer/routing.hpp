#pragma once

#include "transfer/job.hpp"

namespace gpuyard::transfer::detail {

/// Binds a plan to the best transport that works, and moves the plan into the result. A transport
/// that reaches both sides directly is preferred to one that needs staging. With Mode::background
/// this returns nothing where it would have to wait. Throws Unavailable, with every transport's
/// reason, if none works.
std::optional<Binding> route(TransferEngine& engine, PeerState& peer,
                             const std::shared_ptr<Connection>& connection, TransferPlan& plan,
                             Mode mode);

// These do ahead of time what a request would wait for. They ignore errors, which that request will
// meet again and report.

/// Makes the links that are slow to make, and retries those that have failed and may recover.
void connect_early_links(TransferEngine& engine, PeerState& peer, Connection& connection);

/// Makes the link and fetches the keys for a peer's list, for local memory of the same kind.
void fetch_keys(TransferEngine& engine, const std::shared_ptr<Connection>& connection,
                const ResolvedList& list);

}  // namespace gpuyard::transfer::detail
