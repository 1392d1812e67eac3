#pragma once

#include "transfer/transports/s3/client.hpp"

namespace gpuyard::transfer::detail {

/// An ObjectMove reads or writes one object for one post, in parts that threads carry in parallel.
class ObjectMove {
 public:
  using GiveUp = decltype(S3Call::give_up);
  using OnProgress = decltype(S3Call::on_progress);

  ObjectMove(std::shared_ptr<S3Client> client, std::string key, std::size_t parts)
      : client_(std::move(client)), key_(std::move(key)), tags_(parts), parts_left_(parts) {}

  /// Reads one part. Throws if the object has changed since the other parts were read.
  void read(std::uint64_t offset, std::span<const iovec> pieces, const GiveUp& give_up,
            const OnProgress& on_progress);

  /// Writes one part; parts count from 0. The whole object appears when the last part has been
  /// written.
  void write(std::size_t part, std::span<const iovec> pieces, const GiveUp& give_up,
             const OnProgress& on_progress);

  /// Returns a function that frees the parts of an unfinished upload, or null if there is none.
  [[nodiscard]] std::function<void()> clean_up();

 private:
  std::string begin_upload(const GiveUp& give_up);
  void complete_upload(const GiveUp& give_up);

  const std::shared_ptr<S3Client> client_;
  const std::string key_;

  std::mutex mutex_;
  std::optional<std::string> version_;
  std::string upload_;
  std::vector<std::string> tags_;
  std::size_t parts_left_;
};

}  // namespace gpuyard::transfer::detail
