#pragma once

#include <string>
#include <vector>

#include "kube/api/client.hpp"

namespace gpuyard::kube_operator {

/// A Change is something that a dry run would have done.
struct Change {
  /// This is "create", "change", "delete", "drain", "reload", "reboot", "partition" or "report".
  std::string action;
  std::string object;
  std::string detail;
};

/// Api is the operator's way to the API server. Whatever writes calls pretend() first. In a dry run
/// the client is read-only as well, so that a forgotten call fails instead of changing anything.
class Api {
 public:
  explicit Api(kube_api::Client live) : client(std::move(live)) {}
  Api(const kube_api::Client& live, std::vector<Change>& dry_run)
      : client(live.read_only()), dry_run_(&dry_run) {}

  [[nodiscard]] bool dry_run() const { return dry_run_ != nullptr; }

  /// In a dry run, records the change and returns true. The caller must then not make it.
  bool pretend(Change change) const {
    if (dry_run()) dry_run_->push_back(std::move(change));
    return dry_run();
  }

  kube_api::Client client;

 private:
  std::vector<Change>* dry_run_ = nullptr;
};

}  // namespace gpuyard::kube_operator
