#pragma once

#include "base/file.hpp"
#include "partition/partition.hpp"

namespace gpuyard::partition {

/// The journal records the last change of modes. While it is open, no other process can change
/// them.
class Journal {
 public:
  struct Entry {
    Modes before;
    Modes wanted;
    std::string state;  ///< The state is "started", "awaits-reload", "done" or "failed".
    std::string boot_id;
  };

  /// Throws Error if the directory cannot be written, or if another process holds the journal.
  explicit Journal(const std::filesystem::path& directory);

  /// Returns nothing if no change was ever made. Throws InputError for a damaged file.
  [[nodiscard]] std::optional<Entry> read() const;

  /// The entry is durable when this function returns.
  void write(const Entry& entry) const;

 private:
  std::filesystem::path file_;
  UniqueFd lock_;
};

}  // namespace gpuyard::partition
