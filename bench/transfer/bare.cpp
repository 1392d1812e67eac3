#include "bare.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <numeric>
#include <random>

#include "base/process.hpp"

namespace gpuyard::bench {
namespace {

/// Whether to write, and the shape. A shorter one would slow the copies: see transfer/aliasing.hpp.
using Header = std::array<std::uint8_t, 64>;

/// False if the connection has ended.
bool move_all(bool sends, int socket, Pieces pieces) {
  for (std::size_t next = 0; next < pieces.size();) {
    msghdr message{.msg_iov = &pieces[next],
                   .msg_iovlen = std::min<std::size_t>(IOV_MAX, pieces.size() - next)};
    const ssize_t moved = sends ? ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : ::recvmsg(socket, &message, MSG_DONTWAIT);
    if (moved == 0 || (moved < 0 && errno != EAGAIN)) return false;
    for (auto left = static_cast<std::size_t>(std::max<ssize_t>(moved, 0)); left > 0;) {
      iovec& piece = pieces[next];
      const std::size_t taken = std::min(left, piece.iov_len);
      piece = {static_cast<char*>(piece.iov_base) + taken, piece.iov_len - taken};
      left -= taken;
      if (piece.iov_len == 0) ++next;
    }
  }
  return true;
}

}  // namespace

std::vector<std::uint64_t> Shape::offsets(unsigned seed) const {
  std::vector<std::uint64_t> blocks(pool_bytes / bytes);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, std::mt19937(seed));
  blocks.resize(count);
  for (auto& block : blocks) block *= bytes;
  return blocks;
}

Pieces Shape::pieces(std::uint64_t pool, unsigned seed) const {
  Pieces all;
  for (const auto offset : offsets(seed))
    all.push_back({reinterpret_cast<void*>(pool + offset), bytes});
  return all;
}

std::vector<Blocks> Blocks::cut(std::size_t bytes) const {
  std::vector<Blocks> batches;
  std::size_t filled = bytes;
  for (std::size_t i = 0; i < local.size(); ++i) {
    for (std::size_t at = 0; at < local[i].iov_len; at += bytes) {
      if (filled >= bytes) {
        batches.emplace_back();
        filled = 0;
      }
      const std::size_t length = std::min(bytes, local[i].iov_len - at);
      batches.back().local.push_back({static_cast<char*>(local[i].iov_base) + at, length});
      batches.back().remote.push_back({static_cast<char*>(remote[i].iov_base) + at, length});
      filled += length;
    }
  }
  return batches;
}

std::byte* make_pool() {
  void* pool =
      ::mmap(nullptr, pool_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pool == MAP_FAILED) throw_errno("cannot allocate a pool");
  ::madvise(pool, pool_bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(std::memset(pool, 1, pool_bytes));
}

void bare_memcpy(bool writes, const Blocks& blocks) {
  const Pieces& to = writes ? blocks.remote : blocks.local;
  const Pieces& from = writes ? blocks.local : blocks.remote;
  for (std::size_t i = 0; i < to.size(); ++i)
    std::memcpy(to[i].iov_base, from[i].iov_base, to[i].iov_len);
}

void bare_cma(bool writes, int pid, const Blocks& blocks) {
  const auto& [local, remote] = blocks;
  const auto call = writes ? ::process_vm_writev : ::process_vm_readv;
  for (std::size_t at = 0; at < local.size(); at += IOV_MAX) {
    const auto count = std::min<std::size_t>(IOV_MAX, local.size() - at);
    if (call(pid, &local[at], count, &remote[at], count, 0) < 0) throw_errno("process_vm");
  }
}

void bare_file(bool writes, int fd, const Blocks& blocks) {
  for (std::size_t i = 0; i < blocks.local.size(); ++i) {
    const auto [data, bytes] = blocks.local[i];
    const auto offset = reinterpret_cast<off_t>(blocks.remote[i].iov_base);
    if ((writes ? ::pwrite(fd, data, bytes, offset) : ::pread(fd, data, bytes, offset)) < 0) {
      throw_errno("the file");
    }
  }
}

void bare_tcp(bool writes, int socket, std::uint8_t shape, const Pieces& local) {
  Header header{writes, shape};
  Pieces out{{header.data(), header.size()}};
  if (writes) out.insert(out.end(), local.begin(), local.end());
  if (!move_all(true, socket, std::move(out)) ||
      !move_all(false, socket, writes ? Pieces{{header.data(), 1}} : local)) {
    throw Error("the bare TCP target has gone");
  }
}

void serve_bare_tcp(int socket, const std::vector<Pieces>& shapes) {
  for (Header header{};;) {
    const auto spin_until = Deadline::after(Seconds(200e-6));
    while (::recv(socket, header.data(), header.size(), MSG_DONTWAIT) <= 0) {
      if (!spin_until.passed()) continue;
      wait_readable(socket, Deadline::never());
      if (::recv(socket, header.data(), 1, MSG_PEEK | MSG_DONTWAIT) == 0) return;
    }
    const bool writes = header[0] != 0;
    move_all(!writes, socket, shapes.at(header[1]));
    if (writes) move_all(true, socket, {{header.data(), 1}});
  }
}

}  // namespace gpuyard::bench
