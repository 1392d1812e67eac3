// An agent in a process of its own. It takes its set-up as a JSON argument, prints its metadata,
// and then answers each line of JSON on standard input with one.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <iostream>
#include <thread>

#include "base/base64.hpp"
#include "base/file.hpp"
#include "base/json.hpp"
#include "gpuyard/device.hpp"
#include "gpuyard/transfer/etcd_directory.hpp"

namespace {

using namespace gpuyard;
using namespace gpuyard::transfer;

constexpr int reply_fd = 3;

void reply(const Json& json) {
  write_all(reply_fd, json.dump() + '\n', "the reply");
}

/// At the same address in every image of this program, unless a sanitizer has taken that.
std::byte* map_memory(std::size_t bytes) {
  void* wish = reinterpret_cast<void*>(std::uintptr_t{0x1800} << 32U);
  return static_cast<std::byte*>(
      ::mmap(wish, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

class TestPeer {
 public:
  explicit TestPeer(const Json& setup)
      : setup_(setup),
        bytes_(setup.get<std::size_t>("bytes")),
        agent_(setup.get<std::string>("name"),
               {.transports = setup.get<std::vector<std::string>>("transports"),
                .address = setup.get<std::string>("address")}) {
    const auto memory = setup.get<std::string>("memory");
    if (memory == "allocated") {
      region_ = agent_.allocate(bytes_);
      host_ = region_.data();
    } else if (memory == "host") {
      host_ = map_memory(bytes_);
      region_ = agent_.register_host(host_, bytes_);
    } else {
      // As with a tensor, the region lies inside a larger allocation.
      device_ = Device::open(DeviceId::parse(memory).value());
      buffer_ = device_->allocate(bytes_ + 8192).slice(4352, bytes_);
      store(std::string(bytes_, '\0'));
      region_ = agent_.register_device(*device_, buffer_);
    }
    reply(to_base64(agent_.metadata()));
  }

  Json obey(const std::string& verb, const std::string& argument) {
    if (verb == "dump") replace_contents_of(argument);
    if (verb == "load") store(*read_file(argument, bytes_));
    if (verb == "deregister") region_.deregister();
    if (verb == "close") agent_.close();
    if (verb == "become_stranger") become_stranger();
    if (verb == "write_forever") write_forever(argument);
    if (verb == "publish") {
      directory_.emplace(agent_, EtcdOptions{.endpoints = {argument}, .lease = Seconds(2)});
      directory_->publish();
    }
    if (verb == "notifications" || verb == "notifications_then_exit") {
      const auto taken = agent_.take_notifications(Seconds(std::stod(argument)));
      if (verb != "notifications") ::_exit(0);
      return Json::array(taken, [](const auto& one) { return one.sender + ": " + one.message; });
    }
    return {};
  }

 private:
  void store(const std::string& contents) {
    if (!device_) return (void)std::memcpy(host_, contents.data(), bytes_);
    Queue queue = device_->make_queue();
    queue.upload(buffer_, contents.data());
    queue.finish();
  }

  void replace_contents_of(const std::string& path) {
    const auto copy = device_ ? device_->make_queue().read<char>(buffer_) : std::vector<char>();
    const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    write_all(file.get(), {device_ ? copy.data() : reinterpret_cast<char*>(host_), bytes_}, path);
  }

  /// What a peer sees when our pid has been reused and the news has not reached it: the same pid,
  /// other memory at the same address, and sockets that are still open.
  void become_stranger() {
    for (int fd = 0; fd < 1024; ++fd) ::fcntl(fd, F_SETFD, 0);
    ::execl("/proc/self/exe", "stranger", setup_.dump().c_str(), nullptr);
  }

  /// Writes bytes that are not zero to the first region of that agent, until that fails.
  void write_forever(const std::string& metadata) {
    std::memset(host_, 0xee, bytes_);
    const Peer peer = agent_.add_peer(from_base64(metadata));
    request_ = agent_.request(Operation::write, region_.descriptor(), peer, peer.regions().at(0));
    request_.run();
    writer_ = std::jthread([this] {
      while (request_.post(), request_.wait() == State::done) {
      }
      reply(to_string(request_.poll()));
    });
  }

  Json setup_;
  std::size_t bytes_;
  Agent agent_;
  std::byte* host_ = nullptr;
  std::optional<Device> device_;
  Buffer buffer_;
  Region region_;
  std::optional<EtcdDirectory> directory_;
  Request request_;
  std::jthread writer_;
};

}  // namespace

int main(int /*argc*/, char** argv) {
  TestPeer peer(Json::parse(argv[1], "the set-up"));
  for (std::string line; std::getline(std::cin, line);) {
    const Json order = Json::parse(line, "the order");
    reply(peer.obey(order.at(0).as<std::string>(), order.at(1).as<std::string>()));
  }
  ::_exit(0);
}
