// Host memory over TCP. wire/stream.cpp has the initiator's I/O, and wire/session.cpp the target's.

#include <algorithm>

#include "transfer/connection.hpp"
#include "transfer/engine.hpp"

namespace gpuyard::transfer::detail {
namespace {

int stream_count(const AgentOptions& options) {
  if (options.tcp_streams > 0) return options.tcp_streams;
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 8, 1, 4);
}

class TcpLink final : public Link {
 public:
  TcpLink(Connection& connection, int streams) : Link({2U << 20U, 512}, {25e-6, 2e-7, 2.5e9}) {
    while (std::ssize(streams_) < streams) streams_.push_back(connection.open_tcp_stream());
  }

  void start(const std::shared_ptr<TransferJob>& job) override {
    const std::size_t used = std::min(streams_.size(), job->plan().batch_ends.size());
    for (std::size_t i = 0; i < used; ++i) streams_[i]->carry(job);
  }

  bool make_progress(TransferJob& /*job*/) override { return streams_.front()->make_progress(); }
  void hand_back() override { streams_.front()->hand_back(); }
  Stream* notifier() override { return streams_.front().get(); }

  [[nodiscard]] std::uint64_t progress() const override {
    std::uint64_t sum = 0;
    for (const auto& stream : streams_) sum += stream->progress();
    return sum;
  }

  void cancel_pending(TransferJob& job) override {
    for (const auto& stream : streams_) stream->cancel_pending(job);
  }
  void force_cancel(TransferJob& job) override {
    for (const auto& stream : streams_) stream->force_cancel(job);
  }
  void close() override {
    for (const auto& stream : streams_) stream->close();
  }

 private:
  std::vector<std::unique_ptr<Stream>> streams_;
};

class Tcp final : public Transport {
 public:
  explicit Tcp(TransferEngine& engine)
      : Transport({.info = {.name = "tcp",
                            .summary = "host memory over TCP, checked by the target",
                            .remote_kinds = {MemoryKind::host},
                            .crosses_hosts = true},
                   .rank = 50}),
        engine_(engine) {}

  std::shared_ptr<Link> connect(Connection& connection, const std::string& /*handshake*/) override {
    return std::make_shared<TcpLink>(connection, stream_count(engine_.options()));
  }

 private:
  TransferEngine& engine_;
};

}  // namespace

namespace transports {
std::unique_ptr<Transport> tcp(TransferEngine& engine) {
  return std::make_unique<Tcp>(engine);
}
}  // namespace transports

}  // namespace gpuyard::transfer::detail
