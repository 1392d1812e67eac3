// Any host memory of a process on this host, by process_vm_readv and process_vm_writev.
//
// Those calls name a pid, which may be reused at any moment. So every call starts with a guard: a
// page that the target mapped for this peer at a random address. The kernel stops at the first
// range that is not mapped, so nothing reaches another process, or a target that has shut us out.

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "transfer/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/pool.hpp"
#include "transfer/wire/challenge.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {
namespace {

constexpr std::size_t max_segments = 511;

/// A Guard is a word in the target's memory that tells the target from any other process.
struct Guard {
  std::uint64_t address;
  std::uint64_t value;
};

/// A GuardPage holds the Guard in the target. Unmapping it shuts the peer out.
class GuardPage {
 public:
  GuardPage() {
    // Neither the loader nor malloc uses the addresses from 32 to 64 TiB.
    constexpr std::uint64_t span = std::uint64_t{1} << 45U;
    const std::uint64_t wish = span + random_number() % span / size_ * size_;
    page_ = ::mmap(reinterpret_cast<void*>(wish), size_, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page_ == MAP_FAILED) throw Unavailable("the peer is out of memory");
    ::madvise(page_, size_, MADV_DONTFORK);
    *static_cast<std::uint64_t*>(page_) = value_;
  }
  GuardPage(const GuardPage&) = delete;
  GuardPage& operator=(const GuardPage&) = delete;
  ~GuardPage() { ::munmap(page_, size_); }

  [[nodiscard]] Guard guard() const { return {reinterpret_cast<std::uintptr_t>(page_), value_}; }

 private:
  const std::size_t size_ = static_cast<std::size_t>(::getpagesize());
  const std::uint64_t value_ = random_number();
  void* page_ = nullptr;
};

/// Under Yama's scope 1 a process may name one other that can reach its memory. The first peer gets
/// that place while it is connected, and the others fall back.
class PtracerPlace {
 public:
  explicit PtracerPlace(int pid) {
    if (pid == 0 || pid == ::getpid()) return;
    if (trim(read_file("/proc/sys/kernel/yama/ptrace_scope", 16).value_or("")) != "1") return;
    held_ = !taken().exchange(true);
    if (held_) ::prctl(PR_SET_PTRACER, pid, 0, 0, 0);
  }
  PtracerPlace(const PtracerPlace&) = delete;
  PtracerPlace& operator=(const PtracerPlace&) = delete;
  ~PtracerPlace() {
    if (!held_) return;
    ::prctl(PR_SET_PTRACER, 0, 0, 0, 0);
    taken() = false;
  }

 private:
  static std::atomic<bool>& taken() {
    static std::atomic<bool> flag = false;
    return flag;
  }

  bool held_ = false;
};

class CmaLink final : public PooledLink {
 public:
  CmaLink(TransferEngine& engine, Connection& connection, Guard guard)
      : PooledLink(engine.copy_pool(), Batches::never_block, {512U << 10U, max_segments},
                   {2e-6, 5e-7, 8e9}),
        connection_(connection),
        pid_(connection.control().pid()),
        guard_(guard) {}

 private:
  void run(TransferJob& job, std::size_t batch) override {
    const TransferPlan& plan = job.plan();
    std::uint64_t value = guard_.value;
    std::array<iovec, max_segments + 1> local;
    std::array<iovec, max_segments + 1> remote;
    local[0] = {&value, sizeof value};
    remote[0] = {reinterpret_cast<void*>(guard_.address), sizeof value};
    std::size_t count = 1;
    std::uint64_t bytes = sizeof value;
    for (const Segment& segment : plan.batch(batch)) {
      local[count] = {segment.local_data(), segment.bytes};
      remote[count++] = {reinterpret_cast<void*>(segment.remote), segment.bytes};
      bytes += segment.bytes;
    }
    const auto call = plan.writes() ? ::process_vm_writev : ::process_vm_readv;
    const ssize_t moved = call(pid_, local.data(), count, remote.data(), count, 0);
    if (moved == static_cast<ssize_t>(bytes) && value == guard_.value) return;

    const int error = moved < 0 ? errno : EFAULT;
    const std::string& peer = connection_.peer_name();
    if (value != guard_.value || (moved < 0 && (error == ESRCH || error == EFAULT))) {
      throw PeerLost(
          fmt::format("lost peer '{}': it has ended, or has revoked this agent's access", peer));
    }
    connection_.require_peer();
    throw Error(
        fmt::format("cannot {} the memory of '{}': {}; is all of both regions still mapped?",
                    to_string(plan.operation), peer, errno_text(error)));
  }

  Connection& connection_;
  const int pid_;
  const Guard guard_;
};

class Cma final : public Transport {
 public:
  explicit Cma(TransferEngine& engine)
      : Transport({.info = {.name = "cma",
                            .summary = "any host memory on this host, by process_vm_writev",
                            .remote_kinds = {MemoryKind::host},
                            .one_sided = true,
                            .always_fences = true},
                   .rank = 30}),
        engine_(engine) {}

  Handshake answer_handshake(int socket) override {
    struct Invitation {
      explicit Invitation(int pid) : place(pid) {}
      PtracerPlace place;
      GuardPage page;
    };
    auto invitation = std::make_shared<Invitation>(peer_pid(socket));
    return {Encoder().put(invitation->page.guard()).bytes(), invitation};
  }

  std::shared_ptr<Link> connect(Connection& connection, const std::string& handshake) override {
    Decoder decoder(handshake, "the peer's handshake");
    const auto guard = decoder.get<Guard>();
    const int pid = connection.control().pid();
    if (pid == 0) throw Unavailable("the peer is in another pid namespace");
    std::uint64_t value = 0;
    const iovec local{&value, sizeof value};
    const iovec remote{reinterpret_cast<void*>(guard.address), sizeof value};
    if (::process_vm_readv(pid, &local, 1, &remote, 1, 0) < 0) {
      throw Unavailable(
          fmt::format("the kernel refuses access to the peer's memory ({}); both processes must "
                      "run as the same user, and ptrace must be permitted",
                      errno_text(errno)));
    }
    if (value != guard.value) throw Unavailable("the peer's pid names another process");
    return std::make_shared<CmaLink>(engine_, connection, guard);
  }

 private:
  TransferEngine& engine_;
};

}  // namespace

namespace transports {
std::unique_ptr<Transport> cma(TransferEngine& engine) {
  return std::make_unique<Cma>(engine);
}
}  // namespace transports

}  // namespace gpuyard::transfer::detail
