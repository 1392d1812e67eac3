#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <unordered_map>

#include "transfer/staging/lane.hpp"
#include "transfer/threads.hpp"
#include "transfer/transport.hpp"
#include "transfer/wire/cursor.hpp"
#include "transfer/wire/frames.hpp"

namespace gpuyard::transfer::detail {

/// A Session is the target's end of one connection that has passed the challenge.
class Session {
 public:
  Session(TransferEngine& engine, int socket, std::string caller);

  /// Answers frames until the connection ends or a frame is malformed.
  void serve();

  /// Asks the peer to release a region, or every_region, if the peer holds a grant for it.
  void revoke(std::uint64_t region);

  /// Waits, after revoke(), until neither this session's thread nor the peer touches the region. A
  /// peer that is still silent at the deadline is disconnected if that helps. If the peer may touch
  /// the region even so, this says how, and keeps `token` for as long as it may.
  std::optional<Exposure> fence(std::uint64_t region, Deadline deadline,
                                const std::shared_ptr<void>& token);

  [[nodiscard]] const std::string& caller() const { return caller_; }

 private:
  /// While a Touch exists, the thread may access registered memory, provided that regions_remain().
  class Touch {
   public:
    explicit Touch(Session& session) : touches_(session.touches_) { ++touches_; }
    Touch(const Touch&) = delete;
    Touch& operator=(const Touch&) = delete;
    ~Touch() { ++touches_; }

   private:
    std::atomic<std::uint64_t>& touches_;
  };

  /// A Granted is a region that the peer holds keys to, and says what those keys allow.
  struct Granted {
    RegionPointer region;
    bool disconnecting_helps = false;
    bool mapped = false;       ///< The peer keeps the pages when it is disconnected.
    bool unstoppable = false;  ///< Only the peer itself can stop using this key.
    std::shared_ptr<void> token;
  };

  struct Bounce {
    RegionPointer region;
    std::unique_ptr<Lane> lane;
  };

  void read_frame();
  void answer();
  void write();
  void read();
  void notify();
  std::string answer_handshake();
  std::string attach(std::vector<int>& descriptors);
  void release(std::uint64_t region);
  std::string renew_bounce();
  void stage();
  void finish(bool peer_closed);
  [[nodiscard]] bool await_own_thread(Deadline deadline) const;

  /// Checks the frame's extents, and records their regions. Throws Error.
  void check_extents(MemoryKind kind, bool writes);
  [[nodiscard]] bool regions_remain() const;
  [[nodiscard]] Transport& named_transport() const;
  void add_extents_to_cursor();

  void receive(void* data, std::size_t bytes);
  void reply(ReplyHeader header, std::string_view text = {}, std::span<const int> descriptors = {});
  void await(short events);
  void send_revocations();

  TransferEngine& engine_;
  const int socket_;
  const std::string caller_;
  const bool serves_data_;
  const bool on_loopback_;

  // Only the session's thread uses these members.
  Frame frame_;
  std::vector<RegionPointer> regions_;  ///< These are the frame's, without immediate repeats.
  std::vector<RegionEntry*> region_of_extent_;
  Cursor cursor_;
  Spinner spinner_;
  bool peer_has_stragglers_ = false;
  std::map<std::string, Handshake> handshakes_;
  std::map<std::uint32_t, Bounce> bounces_;
  std::vector<std::shared_ptr<void>> kept_until_reply_;

  /// This count is odd while the thread accesses registered memory.
  std::atomic<std::uint64_t> touches_ = 0;
  std::atomic<bool> has_revocations_ = false;
  /// Only a session with grants needs this descriptor. Its thread makes it, under the mutex.
  std::unique_ptr<Flag> wakeup_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::unordered_map<std::uint64_t, Granted> granted_;
  std::vector<std::uint64_t> revocations_;
  bool overdue_ = false;       ///< The peer has left a revocation unanswered for long.
  bool disconnected_ = false;  ///< This end has shut the socket down.
  bool finished_ = false;
};

}  // namespace gpuyard::transfer::detail
