#include "device/stream/collective.hpp"

#include <fmt/format.h>

#include "device/stream/device.hpp"
#include "device/stream/toolkit.hpp"

namespace gpuyard::detail {
namespace {

/// This is release 2.7, the first that knows the A100 and the MI100.
constexpr int oldest_version = 2700;

CollectiveCalls load_collective_calls(Api api) {
  const std::string_view name = Collective::name_for(api);
  const SharedLibrary library =
      api == Api::cuda
          ? open_toolkit_library(api, {"libnccl.so.2"}, name, "NVIDIA's libnccl package")
          : open_toolkit_library(api, {"librccl.so.1", "librccl.so"}, name, "ROCm's rccl package");
  CollectiveCalls calls{};
  GPUYARD_COLLECTIVE_CALLS(GPUYARD_BIND_CALL)
  int version = 0;
  if (calls.version(&version) != 0 || version < oldest_version) {
    throw Unavailable(fmt::format("{} is too old: its version code is {}, and {} 2.7 is needed",
                                  library.path(), version, name));
  }
  return calls;
}

}  // namespace

Collective::Collective(std::vector<Rank> ranks)
    : ranks_(std::move(ranks)),
      api_(owner_of(ranks_.at(0).input).info.id.api),
      calls_(load_collective_calls(api_)),
      communicators_(ranks_.size()) {
  std::vector<int> devices;
  devices.reserve(ranks_.size());
  for (const Rank& rank : ranks_) devices.push_back(owner_of(rank.input).info.id.index);
  check(calls_.create_all(communicators_.data(), static_cast<int>(devices.size()), devices.data()),
        "join the GPUs");
}

Collective::~Collective() {
  for (Handle communicator : communicators_) calls_.destroy(communicator);
}

std::string_view Collective::name_for(Api api) {
  return api == Api::cuda ? "NCCL" : "RCCL";
}

void Collective::all_reduce() {
  check(calls_.group_start(), "start an all-reduce");
  for (std::size_t index = 0; index < ranks_.size(); ++index) {
    const auto& [queue, input, output] = ranks_[index];
    check(
        calls_.all_reduce(input.address(), output.address(), input.size() / sizeof(float),
                          collective_float, collective_sum, communicators_[index], queue->stream()),
        "queue an all-reduce");
  }
  check(calls_.group_end(), "launch an all-reduce");
}

void Collective::check(Status status, std::string_view action) const {
  if (status == 0) return;
  throw Unavailable(fmt::format("{} cannot {}: {}; set NCCL_DEBUG=WARN for details", name_for(api_),
                                action, calls_.error_text(status)));
}

}  // namespace gpuyard::detail
