#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/file.hpp"
#include "gpuyard/device.hpp"
#include "gpuyard/transfer/region.hpp"

namespace gpuyard::transfer::detail {

class OpenFile;
class S3Client;

/// Storage belongs to one agent, and is only ever the remote side of its requests to itself.
constexpr bool is_storage(MemoryKind kind) {
  return kind == MemoryKind::file || kind == MemoryKind::object;
}

/// A RegionRecord is what metadata says about a region.
struct RegionRecord {
  std::uint64_t id = 0;  ///< The id is hard to guess, so partial metadata opens no other region.
  std::uint64_t serial = 0;  ///< The serial counts the agent's registrations, from 1.
  Descriptor range;
  Access access = Access::read_write;
  bool mappable = false;  ///< The region was made by Agent::allocate().
  Api api = Api::opencl;  ///< The API matters only for device memory.
  bool is_staging = false;

  [[nodiscard]] bool covers(const Descriptor& part) const {
    return (part.id == range.id || part.kind == MemoryKind::host) &&
           part.address >= range.address && holds(part.address - range.address, part.bytes);
  }
  [[nodiscard]] bool holds(std::uint64_t offset, std::uint64_t bytes) const {
    return offset <= range.bytes && bytes <= range.bytes - offset;
  }

  /// Returns whether the region is listed in metadata.
  [[nodiscard]] bool is_offered() const {
    return access != Access::local_only && !is_storage(range.kind) && !is_staging;
  }

  bool operator==(const RegionRecord&) const = default;
};

/// A Backing holds the resources of a region that is more than a pointer. It is released at
/// deregistration, although requests and prepared lists may keep the entry for longer.
struct Backing {
  std::optional<Device> device;
  Buffer buffer;
  std::shared_ptr<OpenFile> file;
  UniqueFd memfd;
  std::shared_ptr<void> memory;
  std::shared_ptr<S3Client> bucket;
  std::string key;

  /// Returns the device that holds the buffer. Throws Error if the region is not device memory.
  [[nodiscard]] const Device& owning_device() const {
    if (!device) throw Error("the region is not device memory");
    return *device;
  }
};

/// An Exposure says that a peer which no longer answers may still touch a region.
struct Exposure {
  std::string peer;
  /// The peer has only a mapping of the region's pages, so the owner can move to other pages.
  bool only_mapped = false;
  Deadline until = Deadline::never();
};

/// A RegionEntry is a region of this agent or of a peer. A peer's region has no backing.
struct RegionEntry : RegionRecord {
  explicit RegionEntry(const RegionRecord& record) : RegionRecord(record) {}

  /// Returns the backing. Throws NotRegistered once the region has been deregistered.
  [[nodiscard]] std::shared_ptr<const Backing> backing() const;
  void set_backing(std::shared_ptr<const Backing> backing);

  /// Records a peer whose connection ended while it held a grant for the region.
  void expose(Exposure exposure);

  /// Returns those of these peers that may still touch the region.
  [[nodiscard]] std::vector<Exposure> exposures() const;

  std::atomic<bool> registered = true;
  std::atomic<bool> immutable = false;

  /// A second thread that deregisters the region waits here for the first.
  std::mutex deregistering;
  // That mutex guards these two.
  bool released = false;  ///< Nothing can touch the region any more.
  std::weak_ptr<void> release_token;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Backing> backing_;
  std::vector<Exposure> exposures_;
};

/// Keeps `owner` until the process ends, because a peer may write to its memory at any time.
void keep_forever(std::shared_ptr<void> owner);

using RegionPointer = std::shared_ptr<RegionEntry>;

/// A RegionIndex finds the region around a descriptor in logarithmic time, even if regions overlap.
class RegionIndex {
 public:
  /// Adds a region, unless it is already in the index.
  void insert(const RegionPointer& region);
  void erase(const RegionRecord& region);

  /// Returns the most recently registered region that covers `part`, or null.
  [[nodiscard]] RegionPointer find(const Descriptor& part) const;

  /// Returns the regions in the order of their registration.
  [[nodiscard]] std::vector<RegionPointer> all() const;

 private:
  /// Each kind and id has a treap, which is ordered by address and then by serial. A node knows the
  /// highest end and the highest serial below it, so a search skips every subtree that cannot cover
  /// the descriptor or cannot be more recent than its best match.
  struct Node {
    RegionPointer region;
    std::uint64_t address;
    std::uint64_t end;
    std::uint64_t serial;
    std::uint64_t highest_end = end;
    std::uint64_t highest_serial = serial;
    std::array<std::unique_ptr<Node>, 2> children;  ///< The lower child comes first.
  };
  using Tree = std::unique_ptr<Node>;
  using Space = std::pair<MemoryKind, std::uint64_t>;

  struct Arrival {
    std::uint64_t address;
    RegionPointer region;
  };

  static Space space_of(const Descriptor& range);
  static void summarize(Node& node);
  static void rotate(Tree& tree, bool higher_child_rises);
  static void insert_into(Tree& tree, Tree node);
  static void erase_from(Tree& tree, const RegionRecord& region);
  static void search(const Node* node, const Descriptor& part, const Node*& latest);
  static void collect(const Node* node, std::vector<RegionPointer>& regions);
  void index_arrivals() const;

  mutable std::mutex mutex_;
  mutable std::vector<Arrival> arrivals_;  ///< These are indexed together at the next look-up.
  mutable std::map<Space, Tree> trees_;
};

/// LocalRegions holds the regions of this agent.
class LocalRegions {
 public:
  static constexpr unsigned slot_bits = 24;

  /// Registers a region, and assigns its id and serial.
  RegionPointer add(RegionRecord record, std::shared_ptr<const Backing> backing);
  void remove(RegionEntry& region);

  /// Returns the region with this id, or null.
  [[nodiscard]] RegionPointer find(std::uint64_t id) const;

  /// Every region up to this serial is in the index, or has been removed.
  [[nodiscard]] std::uint64_t last_serial() const;

  [[nodiscard]] const RegionIndex& index() const { return index_; }

 private:
  std::uint64_t random_number();

  mutable std::mutex mutex_;
  std::vector<RegionPointer> slots_;  ///< The low bits of an id are the index.
  std::vector<std::uint32_t> free_slots_;
  std::uint64_t last_serial_ = 0;
  std::array<std::uint64_t, 32> random_{};
  std::size_t random_left_ = 0;
  RegionIndex index_;
};

}  // namespace gpuyard::transfer::detail
