// usage: bench_transfer [shm] [cma] [tcp] [file] [registration]
// Measures each transport beside its best bare loop, between two processes on this host.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "bare.hpp"
#include "base/process.hpp"
#include "base/statistics.hpp"
#include "base/text.hpp"
#include "comparison.hpp"
#include "gpuyard/transfer/agent.hpp"
#include "transfer/wire/codec.hpp"
#include "transfer/wire/socket.hpp"
#include "two_threads.hpp"

namespace {

using namespace gpuyard;
using namespace gpuyard::bench;
using namespace gpuyard::transfer;
namespace wire = gpuyard::transfer::detail;

constexpr std::array<Shape, 5> shapes{
    {{16384, 4096}, {1024, 16384}, {32, 1U << 20U}, {1, 64U << 20U}, {1, 4096}}};
constexpr unsigned local_seed = 1;
constexpr unsigned remote_seed = 2;
constexpr int rounds = 7;
const std::string loopback = "127.0.0.1";

Deadline soon() {
  return Deadline::after(Seconds(60));
}

/// The other process: an agent with an ordinary and an allocated pool, and the bare TCP target.
int serve(std::uint16_t port) {
  Agent agent("target", {.address = loopback});
  const Region ordinary = agent.register_host(make_pool(), pool_bytes);
  const Region allocated = agent.allocate(pool_bytes);
  std::memset(allocated.data(), 1, pool_bytes);
  std::vector<Pieces> pieces;
  pieces.reserve(shapes.size());
  for (const Shape& shape : shapes)
    pieces.push_back(shape.pieces(ordinary.descriptor().address, remote_seed));
  const UniqueFd socket = wire::connect_tcp({loopback}, port, soon());
  wire::send_all(socket.get(), wire::Encoder().put_text(agent.metadata()).bytes(), soon());
  serve_bare_tcp(socket.get(), pieces);
  return 0;
}

/// Returns the median time of as many runs as fit in 10 ms, after one that wakes the threads.
double seconds_of(const std::function<void()>& work) {
  work();
  std::vector<double> samples;
  for (const Stopwatch all; samples.empty() || all.seconds() < 0.01;) {
    const Stopwatch one;
    work();
    samples.push_back(one.seconds());
  }
  return median(samples);
}

/// Measures both sides back to back several times, and returns the pair with the median ratio.
///
/// The speed of a copy between two virtual cores can change several times over from one second to
/// the next. Separate medians then compare one side's fast seconds with the other's slow ones.
Medians median_pair(const Measure& ours, const Measure& baseline) {
  std::array<Medians, 15> pairs{};
  for (Medians& pair : pairs) pair = {ours(), baseline()};
  std::ranges::sort(pairs, {}, [](const Medians& pair) { return pair.ours / pair.baseline; });
  return pairs[pairs.size() / 2];
}

/// The time of `copy` on one thread, or on two where that is faster.
double best_seconds_of(const Blocks& blocks, const std::function<void(const Blocks&)>& copy) {
  const double alone = seconds_of([&] { copy(blocks); });
  const auto batches = blocks.cut(1U << 20U);
  if (batches.size() == 1) return alone;
  TwoThreads threads(batches.size(), [&](std::size_t index) { copy(batches[index]); });
  return std::min(alone, seconds_of([&] { threads.run(); }));
}

class Transports {
 public:
  Transports() {
    wait_readable(listening_.get(), soon());
    socket_.reset(::accept4(listening_.get(), nullptr, nullptr, SOCK_NONBLOCK));
    wire::tune(socket_.get());
    const auto size = wire::receive_exactly(socket_.get(), sizeof(std::uint32_t), soon());
    metadata_ = wire::receive_exactly(socket_.get(), wire::Decoder(size, "it").get<std::uint32_t>(),
                                      soon());
    write_all(file_.get(), {reinterpret_cast<char*>(pool_), pool_bytes}, "the file");
  }

  void compare(const std::string& transport, Scoreboard& board) {
    Agent agent("initiator", {.transports = {transport}, .address = loopback});
    const Region local = agent.register_host(pool_, pool_bytes);
    const Region file = agent.register_file(file_.get(), 0, pool_bytes);
    const Region mapped = agent.allocate(pool_bytes);  // memcpy gets the same kind of pages
    const Peer peer = transport == "file" ? agent.self() : agent.add_peer(metadata_);
    const Descriptor remote =
        transport == "file" ? file.descriptor() : peer.regions().at(transport == "shm" ? 1 : 0);

    for (std::uint8_t index = 0; std::cmp_less(index, shapes.size()); ++index) {
      const Shape& shape = shapes.at(index);
      const Blocks blocks{
          shape.pieces(local.descriptor().address, local_seed),
          shape.pieces(transport == "shm" ? mapped.descriptor().address : remote.address,
                       remote_seed)};
      DescriptorList ours;
      DescriptorList theirs;
      for (const iovec& piece : blocks.local)
        ours.add(Descriptor::host(piece.iov_base, piece.iov_len));
      for (const auto offset : shape.offsets(remote_seed))
        theirs.add(remote.slice(offset, shape.bytes));

      for (const bool writes : {true, false}) {
        Request request =
            agent.request(writes ? Operation::write : Operation::read, ours, peer, theirs);
        const auto bare = [&] { return bare_seconds(transport, writes, index, blocks); };
        score(fmt::format("{} {} {} x {}", transport, writes ? "write" : "read", shape.count,
                          format_bytes(shape.bytes)),
              shape, request, bare, board);
      }
    }
  }

 private:
  [[nodiscard]] double bare_seconds(const std::string& transport, bool writes, std::uint8_t shape,
                                    const Blocks& blocks) const {
    if (transport == "tcp") {  // its two ends already take a thread each
      return seconds_of([&] { bare_tcp(writes, socket_.get(), shape, blocks.local); });
    }
    if (transport == "shm") {
      return best_seconds_of(blocks, [&](const Blocks& some) { bare_memcpy(writes, some); });
    }
    if (transport == "file") {
      return best_seconds_of(blocks,
                             [&](const Blocks& some) { bare_file(writes, file_.get(), some); });
    }
    return best_seconds_of(blocks,
                           [&](const Blocks& some) { bare_cma(writes, target_.pid(), some); });
  }

  static void score(const std::string& name, const Shape& shape, Request& request,
                    const Measure& bare, Scoreboard& board) {
    std::vector<double> posting;
    const auto ours = [&] {
      const double taken = seconds_of([&] { request.run(); });
      if (shape.count == 16384) posting.push_back(request.telemetry().post_time.count());
      return taken;
    };
    const Medians seconds = median_pair(ours, bare);
    const double gigabytes = static_cast<double>(shape.count * shape.bytes) / 1e9;
    if (shape.count * shape.bytes == 4096) {
      fmt::print("{}: {:.2f} us, bare {:.2f} us\n", name, seconds.ours * 1e6,
                 seconds.baseline * 1e6);
      return;
    }
    board.at_least(0.85, name, "GB/s", {gigabytes / seconds.ours, gigabytes / seconds.baseline});
    if (posting.empty()) return;
    board.at_most(0.01, "  its post, against all of it", "us",
                  {median(posting) * 1e6, seconds.ours * 1e6});
  }

  std::byte* pool_ = make_pool();
  UniqueFd file_{::open(std::filesystem::temp_directory_path().c_str(), O_TMPFILE | O_RDWR, 0600)};
  UniqueFd listening_ = wire::listen_tcp(loopback, 0);
  Process target_{
      {.argv = {"/proc/self/exe", "serve", std::to_string(wire::port_of(listening_.get()))}}};
  UniqueFd socket_;
  std::string metadata_;
};

/// Pages in random order, which is the harder case.
double milliseconds_to_register(std::size_t count) {
  static std::byte* const pool = make_pool();
  const auto offsets = Shape{count, 1024}.offsets(local_seed);
  Agent agent("many", {.address = loopback});
  std::vector<Region> regions;
  regions.reserve(count);
  const Stopwatch watch;
  for (const auto offset : offsets) regions.push_back(agent.register_host(pool + offset, 1024));
  (void)agent.prepare(regions.back().descriptor());  // the first look-up finishes the index
  return watch.seconds() * 1e3;
}

}  // namespace

int main(int argc, char** argv) {
  const std::set<std::string> chosen(argv + 1, argv + argc);
  if (chosen.contains("serve")) return serve(parse_integer<std::uint16_t>(argv[2]).value());
  const auto wanted = [&](const char* name) { return chosen.empty() || chosen.contains(name); };
  Scoreboard board;
  if (wanted("registration")) {
    board.at_most(15, "register 100,000 regions, against 10,000", "ms",
                  interleave(
                      rounds, [] { return milliseconds_to_register(100'000); },
                      [] { return milliseconds_to_register(10'000); }));
  }
  Transports transports;
  for (const char* transport : {"shm", "cma", "tcp", "file"}) {
    if (wanted(transport)) transports.compare(transport, board);
  }
  return board.finish();
}
