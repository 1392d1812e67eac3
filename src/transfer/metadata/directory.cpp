// Under the prefix, with every key on the publisher's lease:
//
//   agents/NAME/LABEL            {"schema": 1, "edition": EDITION, "chunks": N}
//   chunks/NAME/EDITION/0..N-1   the metadata, in pieces that etcd accepts
//
// The chunks are written first and read at the revision of the head, so no reader sees half of
// them.

#include <fmt/format.h>

#include "base/process.hpp"
#include "gpuyard/transfer/etcd_directory.hpp"
#include "transfer/engine.hpp"
#include "transfer/metadata/etcd.hpp"
#include "transfer/wire/challenge.hpp"

namespace gpuyard::transfer {

using namespace detail;

class EtcdDirectory::Impl {
 public:
  Impl(std::shared_ptr<TransferEngine> engine, EtcdOptions options)
      : engine_(std::move(engine)),
        etcd_(std::move(options)),
        lease_(etcd_, [this](const std::string& /*lease*/) { republish(); }) {}

  ~Impl() {
    if (!published_.empty()) engine_->set_published(false);
    stop_.set();
    stop_watch_.request_stop();
    if (watcher_.joinable()) watcher_.join();
  }

  [[nodiscard]] const std::shared_ptr<TransferEngine>& engine() const { return engine_; }

  void publish(std::string_view label, std::string metadata) {
    if (decode(metadata).identity != engine_->identity()) {
      throw InputError("a directory publishes only the metadata of its own agent");
    }
    const std::lock_guard lock(publishing_);
    Publication& publication = published_[std::string(label)];
    publication.metadata = std::move(metadata);
    engine_->set_published(true);
    store(label, publication);
  }

  void withdraw() {
    const std::lock_guard lock(publishing_);
    engine_->set_published(false);
    const std::string& name = engine_->identity().name;
    for (const auto& [label, publication] : std::exchange(published_, {})) {
      // A new incarnation may have taken the name since.
      const auto head = etcd_.get(head_key(name, label));
      if (head && head->bytes.find(publication.edition) != std::string::npos) {
        etcd_.erase(head_key(name, label));
      }
      etcd_.erase_all(chunk_prefix(name, publication.edition));
    }
  }

  std::shared_ptr<PeerState> fetch(std::string_view name, std::string_view label,
                                   Deadline deadline) {
    const std::string key = head_key(name, label);
    std::unique_lock lock(following_);
    if (!watcher_.joinable()) watcher_ = start_thread("gpuyard-watch", [this] { watch(); });
    Followed& followed = followed_.try_emplace(key, Followed{std::string(name)}).first->second;
    for (;;) {
      std::string why = "it has published nothing";
      try {
        if (auto peer = refresh(key, followed)) return peer;
      } catch (const Unavailable& error) {
        why = error.what();
      }
      if (deadline.passed()) {
        throw Timeout(fmt::format("timed out waiting for agent '{}' at {}: {}", name, key, why));
      }
      changed_.wait_until(lock, std::min(deadline, Deadline::after(Seconds(1))).when());
    }
  }

 private:
  static constexpr std::size_t chunk_bytes = 512U << 10U;

  struct Publication {
    std::string metadata;
    std::string edition;
  };
  struct Followed {
    std::string name;
    std::uint64_t incarnation = 0;  ///< 0 while it has no entry
  };

  [[nodiscard]] std::string heads() const { return etcd_.options().prefix + "/agents/"; }
  [[nodiscard]] std::string head_key(std::string_view name, std::string_view label) const {
    return heads() + escape_name(name) + '/' + escape_name(label);
  }
  [[nodiscard]] std::string chunk_prefix(std::string_view name, std::string_view edition) const {
    return fmt::format("{}/chunks/{}/{}/", etcd_.options().prefix, escape_name(name),
                       escape_name(edition));
  }

  void store(std::string_view label, Publication& publication) {
    const std::string& name = engine_->identity().name;
    const std::string edition = fmt::format("{:016x}", random_number());
    const std::string_view metadata = publication.metadata;
    std::size_t chunks = 0;
    for (; chunks * chunk_bytes < metadata.size(); ++chunks) {
      etcd_.put(chunk_prefix(name, edition) + std::to_string(chunks),
                metadata.substr(chunks * chunk_bytes, chunk_bytes), lease_.id());
    }
    etcd_.put(head_key(name, label),
              Json::document({{"edition", edition}, {"chunks", chunks}}).dump(), lease_.id());
    const std::string previous = std::exchange(publication.edition, edition);
    if (!previous.empty()) etcd_.erase_all(chunk_prefix(name, previous));
  }

  void republish() {
    const std::lock_guard lock(publishing_);
    for (auto& [label, publication] : published_) store(label, publication);
  }

  std::optional<std::string> load(const std::string& key, std::string_view name) {
    const auto stored = etcd_.get(key);
    if (!stored) return std::nullopt;
    const Json head = Json::parse(stored->bytes, key);
    require_known_schema(head, key);
    const auto prefix = chunk_prefix(name, head.get<std::string>("edition"));
    std::string metadata;
    for (std::size_t i = 0; i < head.get<std::size_t>("chunks"); ++i) {
      const auto chunk = etcd_.get(prefix + std::to_string(i), stored->revision);
      if (!chunk) return std::nullopt;  // an expiring lease takes its keys one by one
      metadata += chunk->bytes;
      if (metadata.size() > max_metadata_bytes) throw InputError(key + " is larger than 1 GiB");
    }
    return metadata;
  }

  /// Makes the agent agree with etcd on one key.
  std::shared_ptr<PeerState> refresh(const std::string& key, Followed& followed) {
    const auto metadata = load(key, followed.name);
    if (!metadata) {
      engine_->peers().unlist(followed.name, std::exchange(followed.incarnation, 0));
      return nullptr;
    }
    if (decode(*metadata).identity.name != followed.name) {
      throw InputError(key + " holds the metadata of another agent");
    }
    auto peer = engine_->peers().add(*metadata);
    followed.incarnation = peer->identity().incarnation;
    return peer;
  }

  void on_change(const std::optional<std::string>& changed_key) {
    const std::lock_guard lock(following_);
    changed_.notify_all();
    for (auto& [key, followed] : followed_) {
      try {
        if (key == changed_key.value_or(key)) refresh(key, followed);
      } catch (const InputError& error) {
        engine_->warn(error.what());
      }
    }
  }

  void watch() {
    // Every new watch starts by reading all that is followed, so no missed event matters.
    do {
      try {
        etcd_.watch(heads(), stop_watch_.get_token(), [this](const auto& key) { on_change(key); });
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): etcd is away, and is asked again
      }
    } while (!wait_readable(stop_.fd(), Deadline::after(Seconds(1))));
  }

  const std::shared_ptr<TransferEngine> engine_;
  Etcd etcd_;

  std::mutex publishing_;
  std::map<std::string, Publication> published_;  ///< by label

  std::mutex following_;
  std::condition_variable changed_;
  std::map<std::string, Followed> followed_;  ///< by key
  Flag stop_;
  std::stop_source stop_watch_;
  std::thread watcher_;

  Lease lease_;  ///< last, because its thread uses the rest
};

EtcdDirectory::EtcdDirectory(const Agent& agent, EtcdOptions options)
    : impl_(std::make_unique<Impl>(agent.engine(), std::move(options))) {}

EtcdDirectory::EtcdDirectory(EtcdDirectory&&) noexcept = default;
EtcdDirectory& EtcdDirectory::operator=(EtcdDirectory&&) noexcept = default;
EtcdDirectory::~EtcdDirectory() = default;

void EtcdDirectory::publish() {
  impl_->publish("", impl_->engine()->full_metadata());
}

void EtcdDirectory::publish(std::string_view label, std::string metadata) {
  impl_->publish(label, std::move(metadata));
}

void EtcdDirectory::withdraw() {
  impl_->withdraw();
}

Peer EtcdDirectory::fetch(std::string_view name, Deadline deadline, std::string_view label) {
  return {impl_->engine(), impl_->fetch(name, label, deadline)};
}

}  // namespace gpuyard::transfer
