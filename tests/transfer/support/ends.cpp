#include "transfer/support/ends.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <random>
#include <thread>

#include "base/base64.hpp"

namespace gpuyard::transfer::testing {
namespace {

/// Whatever a test starts listens on loopback alone, and sees none of the user's settings.
const bool confined = [] {
  ::setenv("GPUYARD_TRANSFER_ADDRESS", "127.0.0.1", 1);
  ::setenv("UCX_NET_DEVICES", "lo", 1);
  ::setenv("UCX_HANDLE_ERRORS", "none", 1);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  ::setenv("UCX_MEM_EVENTS", "no", 1);  // its hooks on mmap and malloc clash with the sanitizer's
#endif
  for (const char* name :
       {"GPUYARD_TRANSPORTS", "GPUYARD_TRANSFER_TOKEN", "GPUYARD_TRANSFER_PORTS",
        "GPUYARD_TRANSFER_REQUIRE_DIRECT", "SLURM_PROCID", "PMI_RANK", "OMPI_COMM_WORLD_RANK"}) {
    ::unsetenv(name);
  }
  return true;
}();

std::filesystem::path newest_ucx() {
  return tool_directory("ucx") / "lib/libucp.so.0";
}

}  // namespace

Deadline patiently() {
  return Deadline::after(Seconds(60));
}

bool eventually(const std::function<bool()>& condition) {
  for (const Deadline deadline = patiently(); !condition();) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

std::string random_text(std::size_t bytes, std::uint64_t seed) {
  std::string text((bytes + 7) / 8 * 8, '\0');
  std::uint64_t word = std::mt19937_64(seed)();
  for (char *at = text.data(), *end = at + text.size(); at != end; at += 8) {
    word = word * 6364136223846793005 + 1442695040888963407;
    std::memcpy(at, &word, 8);
  }
  text.resize(bytes);
  return text;
}

AgentOptions options_for(std::vector<std::string> transports) {
  return {.transports = std::move(transports),
          .connect_timeout = Seconds(60),
          .request_timeout = Seconds(120)};
}

void with_forbidden_call(long number, const std::function<void()>& work) {
  std::thread([&] {
    std::array<sock_filter, 4> rules{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{rules.size(), rules.data()};
    ASSERT_EQ(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    EXPECT_NO_THROW(work());
  }).join();
}

LocalEnd::LocalEnd(const std::string& name, std::size_t bytes, const AgentOptions& options)
    : agent(name, options), size(bytes) {
  if (options.transports == std::vector<std::string>{"shm"}) {
    region = agent.allocate(bytes);
  } else {
    memory.resize(bytes);
    region = agent.register_host(memory.data(), bytes);
  }
  start = reinterpret_cast<char*>(region.data());
}

RemoteEnd::RemoteEnd(const RemoteSetup& setup) : process_(start(setup)) {
  replies_.writer.reset();
  metadata_ = from_base64(answer().as<std::string>());
}

Process RemoteEnd::start(const RemoteSetup& setup) {
  const Json argument = Json::object({{"name", setup.name},
                                      {"bytes", setup.bytes},
                                      {"memory", setup.memory},
                                      {"transports", setup.transports},
                                      {"address", setup.address}});
  return Process({.argv = {build_directory() / "bin/transfer_test_peer", argument.dump()},
                  .environment = setup.variables,
                  .descriptors = {{0, orders_.reader.get()}, {3, replies_.writer.get()}}});
}

void RemoteEnd::order(const std::string& verb, const std::string& argument) {
  write_all(orders_.writer.get(), Json(std::vector{verb, argument}).dump() + '\n', "the order");
}

Json RemoteEnd::answer() {
  std::string line;
  for (char character = 0; character != '\n'; line += character) {
    if (!wait_readable(replies_.reader.get(), patiently()) ||
        ::read(replies_.reader.get(), &character, 1) != 1) {
      throw Error("the test's peer gave no answer");
    }
  }
  return Json::parse(line, "the peer's answer");
}

Json RemoteEnd::ask(const std::string& verb, const std::string& argument) {
  order(verb, argument);
  return answer();
}

std::string RemoteEnd::contents() {
  ask("dump", directory_ / "dump");
  return *read_file(directory_ / "dump", 1024 * mib);
}

void RemoteEnd::load(std::string_view bytes) {
  ask("load", directory_.write("load", bytes));
}

void stall(const Process& process) {
  process.signal(SIGSTOP);
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(process.pid()), &info, WSTOPPED);
}

void RemoteEnd::stall() {
  testing::stall(process_);
}

void RemoteEnd::resume() {
  process_.signal(SIGCONT);
}

void RemoteEnd::kill() {
  process_.signal(SIGKILL);
  process_.wait(patiently());
}

std::ostream& operator<<(std::ostream& stream, const Way& way) {
  return stream << way.name;
}

std::vector<Way> all_ways() {
  return {{"shm", "shm"},
          {"cma", "cma"},
          {"tcp", "tcp"},
          {"ucx_tcp", "ucx", "tcp"},
          {"ucx_sm", "ucx", "sm"},
          {"newest_ucx_tcp", "ucx", "tcp", true},
          {"newest_ucx_sm", "ucx", "sm", true}};
}

bool have_ucx() {
  const auto all = Agent("probe", options_for()).transports();
  return std::ranges::count(all, "ucx", &TransportInfo::name) > 0;
}

void OverEveryWay::SetUp() {
  if (transport() != "ucx") return;
  NEEDS(have_ucx(), "UCX's headers");
  // CTest gives each test a process. Run by hand, they all get the UCX that was loaded first.
  if (GetParam().newest_ucx) {
    NEEDS(exists(newest_ucx()), "conda-forge's UCX");
    library_.emplace("GPUYARD_UCX_LIBRARY", newest_ucx());
  }
  ucx_transports_.emplace("UCX_TLS", GetParam().ucx_transports);
}

RemoteSetup OverEveryWay::setup(std::size_t bytes) {
  return {.bytes = bytes,
          .memory = transport() == "shm" ? "allocated" : "host",
          .transports = {transport()}};
}

}  // namespace gpuyard::transfer::testing
