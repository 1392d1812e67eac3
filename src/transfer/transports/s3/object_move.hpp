#pragma once

#include "transfer/transports/s3/client.hpp"

namespace gpuyard::transfer::detail {

/// One post's reading or writing of one object, in parts that threads carry side by side.
class ObjectMove {
 public:
  using GiveUp = decltype(S3Call::give_up);

  ObjectMove(std::shared_ptr<S3Client> client, std::string key, std::size_t parts)
      : client_(std::move(client)), key_(std::move(key)), tags_(parts), parts_left_(parts) {}

  /// Throws if the object is not the one that the other parts came from.
  void read(std::uint64_t offset, std::span<const iovec> pieces, const GiveUp& give_up);

  /// Parts count from 0. The object appears, whole, when the last has been written.
  void write(std::size_t part, std::span<const iovec> pieces, const GiveUp& give_up);

  /// The call that frees the parts of an upload that was begun and not completed, or null.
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
