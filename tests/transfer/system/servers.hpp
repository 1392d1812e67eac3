#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "transfer/metadata/etcd.hpp"
#include "transfer/support/ends.hpp"

namespace gpuyard::transfer::testing {

/// A network namespace, which stands for a host. Ports there are ours alone.
class Host {
  /// With a mount namespace, so that sysfs shows UCX the host's own interfaces.
  struct Namespaces {
    static Namespaces current() {
      return {UniqueFd(::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)),
              UniqueFd(::open("/proc/thread-self/ns/mnt", O_RDONLY | O_CLOEXEC))};
    }

    void enter() const {
      ASSERT_EQ(::unshare(CLONE_FS), 0);
      ASSERT_EQ(::setns(network.get(), CLONE_NEWNET), 0);
      ASSERT_EQ(::setns(mounts.get(), CLONE_NEWNS), 0);
    }

    UniqueFd network;
    UniqueFd mounts;
  };

 public:
  /// Puts this thread, and the threads and processes that it starts, on the host for a scope.
  class Visit {
   public:
    explicit Visit(const Host& host) { host.namespaces_.enter(); }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() { home_.enter(); }

   private:
    Namespaces home_ = Namespaces::current();
  };

  Host() {
    std::thread([&] {
      if (find_program("ip") && ::unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
          ::mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) == 0 &&
          ::mount("sysfs", "/sys", "sysfs", MS_RDONLY, nullptr) == 0) {
        namespaces_ = Namespaces::current();
      }
    }).join();
    if (*this) ip("link set lo up");
  }

  explicit operator bool() const { return static_cast<bool>(namespaces_.network); }

  void ip(std::string_view arguments) const {
    const Visit visit(*this);
    std::vector<std::string> argv{find_program("ip").value()};
    for (const auto word : words(arguments)) argv.emplace_back(word);
    const Outcome outcome = run_program(argv);
    ASSERT_EQ(outcome.status, 0) << arguments << outcome;
  }

  /// Joins the two by an interface, on which each has its address.
  void wire_to(const Host& other, const std::string& own, const std::string& others,
               const std::string& name = "wire") const {
    ip(fmt::format("link add {0} type veth peer name {0} netns /proc/{1}/fd/{2}", name, ::getpid(),
                   other.namespaces_.network.get()));
    for (const auto& [host, address] : {std::pair(this, own), std::pair(&other, others)}) {
      host->ip(fmt::format("address add {} dev {}{}", address, name,
                           contains(address, ":") ? " nodad" : ""));
      host->ip("link set " + name + " up");
    }
    for (const Host* host : {this, &other}) {
      const Visit visit(*host);
      EXPECT_TRUE(eventually([&] {
        return read_file("/sys/class/net/" + name + "/operstate", 16) == std::string("up\n");
      }));
    }
  }

 private:
  Namespaces namespaces_;
};

/// A real etcd at port 2379 of the host that this thread is on.
class EtcdServer {
 public:
  /// `client` has the endpoint to listen at, and the files to reach it with.
  explicit EtcdServer(EtcdOptions client, std::vector<std::string> flags = {})
      : options(std::move(client)), flags_(std::move(flags)) {
    start();
  }

  /// With none of the data of an earlier start.
  void start() {
    process.reset();
    directory_.emplace();
    const std::string& url = options.endpoints.front();
    std::vector<std::string> argv{"etcd",
                                  "--data-dir",
                                  *directory_ / "data",
                                  "--listen-client-urls",
                                  url,
                                  "--advertise-client-urls",
                                  url,
                                  "--heartbeat-interval",
                                  "10",
                                  "--election-timeout",
                                  "100"};
    argv.insert(argv.end(), flags_.begin(), flags_.end());
    process.emplace(ProcessSpec{.argv = argv, .descriptors = {{1, log_.get()}, {2, log_.get()}}});
    const bool answers = eventually([&] {
      try {
        detail::Etcd(options).put("/ready", "", "0");
        return true;
      } catch (const Unavailable&) {
        return false;
      }
    });
    if (!answers) throw Error("etcd did not start: " + file_tail(log_.get(), 2000));
  }

  void kill() {
    process->signal(SIGKILL);
    process->wait(patiently());
  }

  EtcdOptions options;

 private:
  std::vector<std::string> flags_;
  std::optional<ScratchDirectory> directory_;
  UniqueFd log_ = memory_file();

 public:
  std::optional<Process> process;
};

/// A test on a host of its own.
class OnOwnHost : public ::testing::Test {
 protected:
  static constexpr const char* endpoint = "http://localhost:2379";

  void SetUp() override {
    NEEDS(static_cast<bool>(host), "network namespaces and iproute2");
    visit_.emplace(host);
  }

  Host host;

 private:
  std::optional<Host::Visit> visit_;
};

}  // namespace gpuyard::transfer::testing
