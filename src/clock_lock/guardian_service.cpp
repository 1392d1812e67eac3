// The guardian's side. Through the sudoers rule it runs as root for a user who is not trusted, and
// takes nothing from that user but addresses and numbers.

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <syslog.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "clock_lock/guardian.hpp"

namespace gpuyard::clock_lock {
namespace {

PciAddress address_from(const Json& json) {
  const auto address = PciAddress::parse(json.as<std::string>());
  if (!address) throw InputError(fmt::format("'{}' is not a valid PCI address", json.dump()));
  return *address;
}

class Service {
 public:
  Service(LockManager manager, int reply_fd) : manager_(std::move(manager)), channel_(0, reply_fd) {
    // No signal may cut a sequence of writes short. SIGTERM, which warns of a SIGKILL for the whole
    // job, is taken between requests.
    sigset_t signals;
    sigfillset(&signals);
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    terminated_.reset(::signalfd(-1, &signals, SFD_CLOEXEC));
  }

  /// Answers until the caller has gone.
  void serve() try {
    while (request_comes()) {
      const auto request = channel_.receive(Deadline::after(Seconds(10)), "the request");
      if (!request || !channel_.send(answer(*request))) return;
    }
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", printable(error.what()));
  }

  int release() try {
    manager_.release();
    return 0;
  } catch (const Error& error) {
    // Nobody may be left to read anything else.
    ::syslog(LOG_DAEMON | LOG_ERR, "%s", printable(error.what()).c_str());
    return 125;
  }

 private:
  bool request_comes() {
    std::array<pollfd, 3> watched{
        {{0, POLLIN, 0}, {terminated_.get(), POLLIN, 0}, {caller_.get(), POLLIN, 0}}};
    return TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), -1)) > 0 &&
           watched[0].revents != 0;
  }

  LockReport lock(const Json& request) {
    std::vector<LockRequest> requests;
    for (const Json& gpu : request["gpus"].items()) {
      requests.push_back(
          {address_from(gpu["pci"]), ClockTarget::parse(gpu.get<std::string>("target"))});
    }
    auto holder = from_json<Holder>(request["holder"]);
    holder.until_unlock = false;
    // The caller's forked children share its socket, and would hide its death.
    caller_.reset(static_cast<int>(::syscall(SYS_pidfd_open, holder.pid, 0)));
    return manager_.lock(requests, holder);
  }

  LockReport act(const Json& request) {
    const auto action = request.get<std::string>("do");
    if (action == "lock") return lock(request);
    if (action == "release") return manager_.release();
    if (action == "keep") return manager_.keep();
    if (action == "recover") return manager_.recover();
    if (action != "unlock") throw InputError(fmt::format("'{}' is not a valid request", action));
    std::vector<PciAddress> gpus;
    for (const Json& name : request["gpus"].items()) gpus.push_back(address_from(name));
    return manager_.unlock(gpus);
  }

  Json answer(const Json& request) try {
    return to_json(act(request));
  } catch (const std::exception& error) {
    return Json::object({{"error", error.what()}});
  }

  LockManager manager_;
  Channel channel_;
  UniqueFd terminated_;
  UniqueFd caller_;
};

}  // namespace

int serve_as_guardian(const std::vector<std::string>& arguments) try {
  const bool trusted = arguments.size() == 2 && arguments[0] == "--root";
  const auto caller = parse_integer<unsigned>(environment("SUDO_UID").value_or(""));
  if (!trusted && (!arguments.empty() || !caller)) {
    throw InputError("gpuyard-guardian is started by gpuyard, not by hand");
  }
  require_permission_to_change("change clocks");
  // In case this site's sudo keeps the environment.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started
  if (!trusted) ::unsetenv("GPUYARD_STATE_DIR");
  ::umask(022);

  // Vendors' libraries print, so replies move off standard output.
  const UniqueFd replies(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  Service service(trusted ? LockManager(Root::open(arguments[1]), std::nullopt)
                          : LockManager(Root::live(), caller),
                  replies.get());
  service.serve();
  return service.release();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", printable(error.what()));
  return 2;
}

}  // namespace gpuyard::clock_lock
