#include "kube/agent/kubelet/device_plugins.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "kube/agent/kubelet/plugin_service.hpp"

namespace gpuyard::kube {
namespace {

/// Returns text that tells a socket from a later one of the same name, or "" if there is no socket.
std::string identity_of(const std::filesystem::path& socket) {
  struct stat status{};
  if (::stat(socket.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {}", status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string socket_name_of(std::string resource) {
  std::ranges::replace(resource, '/', '_');
  return resource;
}

/// An Endpoint serves one resource, and is registered with one run of kubelet.
class Endpoint {
 public:
  Endpoint(const Context& context, const std::string& resource)
      : socket_(context.options.find_plugin_directory() / socket_name_of(resource)),
        kubelet_(socket_.parent_path() / "kubelet.sock"),
        kubelet_identity_(identity_of(kubelet_)) {
    if (kubelet_identity_.empty())
      throw Unavailable(kubelet_.native() +
                        " does not exist; start kubelet, or check --plugin-dir");
    server_.emplace(socket_, make_plugin_service(context, resource, [this](bool begins) {
                      ++(begins ? watches_begun_ : watches_ended_);
                    }));
    register_plugin(context, kubelet_, resource, socket_.filename());
  }

  /// A kubelet that starts removes every socket. One that has dropped the watch does not come back.
  [[nodiscard]] bool forgotten() const {
    if (identity_of(socket_).empty() || identity_of(kubelet_) != kubelet_identity_) return true;
    return watches_begun_ == watches_ended_ && age_.seconds() > (watches_begun_ > 0 ? 5 : 30);
  }

 private:
  std::filesystem::path socket_;
  std::filesystem::path kubelet_;
  std::string kubelet_identity_;
  std::atomic<unsigned> watches_begun_ = 0;
  std::atomic<unsigned> watches_ended_ = 0;
  Stopwatch age_;
  std::optional<SocketServer> server_;
};

}  // namespace

DevicePlugins::DevicePlugins(const Context& context)
    : thread_([this, &context](const std::stop_token& stop) { keep_registered(context, stop); }) {}

std::string DevicePlugins::complaint() const {
  const auto text = complaint_.get();
  return text ? *text : "not yet registered with kubelet";
}

void DevicePlugins::keep_registered(const Context& context, const std::stop_token& stop) {
  // A resource that has gone keeps its endpoint, with no devices. kubelet then counts none at once,
  // where it would count those of a silent plugin for five minutes more.
  std::map<std::string, Endpoint> endpoints;
  std::map<std::string, RetryLogger> retries;
  for (auto node_state = context.node_state.get(); !stop.stop_requested();
       node_state = context.node_state.after(node_state, stop, Deadline::after(Seconds(0.5)))) {
    std::erase_if(endpoints, [](const auto& entry) { return entry.second.forgotten(); });
    std::set<std::string> missing;
    for (const Device& device : node_state->devices) {
      if (!device.resource.empty() && !endpoints.contains(device.resource)) {
        missing.insert(device.resource);
      }
    }
    std::string complaint;
    for (const auto& resource : missing) {
      RetryLogger& retry =
          retries.try_emplace(resource, "register " + resource + " with kubelet").first->second;
      if (retry.attempt([&] { endpoints.try_emplace(resource, context, resource); })) {
        log_line("registered " + resource + " with kubelet");
      } else {
        complaint = retry.failure();
      }
    }
    complaint_.set(std::move(complaint));
  }
}

}  // namespace gpuyard::kube
