#include "transfer/regions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <tuple>

#include "transfer/wire/challenge.hpp"

namespace gpuyard::transfer::detail {
namespace {

constexpr std::uint64_t slot_mask = (std::uint64_t{1} << LocalRegions::slot_bits) - 1;
constexpr std::uint64_t largest = std::numeric_limits<std::uint64_t>::max();

/// Returns a node's rank in its treap, which must be unrelated to its address.
std::uint64_t priority_of(std::uint64_t serial) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  serial *= odd;
  return (serial ^ serial >> 32U) * odd;
}

}  // namespace

std::shared_ptr<const Backing> RegionEntry::backing() const {
  const std::lock_guard lock(mutex_);
  if (!backing_) throw NotRegistered("a region of the request has been deregistered");
  return backing_;
}

void RegionEntry::set_backing(std::shared_ptr<const Backing> backing) {
  const std::lock_guard lock(mutex_);
  backing_.swap(backing);
}

void RegionEntry::expose(Exposure exposure) {
  const std::lock_guard lock(mutex_);
  std::erase_if(exposures_, [&](const Exposure& earlier) {
    return earlier.only_mapped == exposure.only_mapped && earlier.until <= exposure.until;
  });
  exposures_.push_back(std::move(exposure));
}

std::vector<Exposure> RegionEntry::exposures() const {
  const std::lock_guard lock(mutex_);
  std::vector<Exposure> current = exposures_;
  std::erase_if(current, [](const Exposure& exposure) { return exposure.until.passed(); });
  return current;
}

void keep_forever(std::shared_ptr<void> owner) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<std::shared_ptr<void>>;  // no destructor runs at exit
  const std::lock_guard lock(mutex);
  kept->push_back(std::move(owner));
}

RegionIndex::Space RegionIndex::space_of(const Descriptor& range) {
  return {range.kind, range.kind == MemoryKind::host ? 0 : range.id};
}

void RegionIndex::summarize(Node& node) {
  node.highest_end = node.end;
  node.highest_serial = node.serial;
  for (const Tree& child : node.children) {
    if (!child) continue;
    node.highest_end = std::max(node.highest_end, child->highest_end);
    node.highest_serial = std::max(node.highest_serial, child->highest_serial);
  }
}

void RegionIndex::rotate(Tree& tree, bool higher_child_rises) {
  const std::size_t side = higher_child_rises ? 1 : 0;
  Tree risen = std::move(tree->children[side]);
  tree->children[side] = std::move(risen->children[1 - side]);
  summarize(*tree);
  risen->children[1 - side] = std::move(tree);
  tree = std::move(risen);
  summarize(*tree);
}

void RegionIndex::insert_into(Tree& tree, Tree node) {
  if (!tree) {
    tree = std::move(node);
    return;
  }
  const auto order =
      std::tie(node->address, node->serial) <=> std::tie(tree->address, tree->serial);
  if (std::is_eq(order)) return;
  tree->highest_end = std::max(tree->highest_end, node->end);
  tree->highest_serial = std::max(tree->highest_serial, node->serial);
  Tree& child = tree->children[std::is_gt(order) ? 1 : 0];
  insert_into(child, std::move(node));
  if (priority_of(child->serial) > priority_of(tree->serial)) rotate(tree, std::is_gt(order));
}

void RegionIndex::erase_from(Tree& tree, const RegionRecord& region) {
  if (!tree) return;
  const auto order =
      std::tie(region.range.address, region.serial) <=> std::tie(tree->address, tree->serial);
  bool goes_higher = std::is_gt(order);
  if (std::is_eq(order)) {
    auto& [lower, higher] = tree->children;
    if (!lower || !higher) {
      Tree only_child = std::move(lower ? lower : higher);
      tree = std::move(only_child);
      return;
    }
    goes_higher = priority_of(lower->serial) > priority_of(higher->serial);
    rotate(tree, !goes_higher);
  }
  erase_from(tree->children[goes_higher ? 1 : 0], region);
  summarize(*tree);
}

void RegionIndex::search(const Node* node, const Descriptor& part, const Node*& latest) {
  if (node == nullptr || node->highest_end < part.address + part.bytes) return;
  if (latest != nullptr && node->highest_serial <= latest->serial) return;
  const Node* first = node->children[0].get();
  if (node->address > part.address) return search(first, part, latest);
  if ((latest == nullptr || node->serial > latest->serial) && node->region->covers(part)) {
    latest = node;
  }
  const Node* second = node->children[1].get();
  if (second != nullptr && second->highest_serial == node->highest_serial) std::swap(first, second);
  search(first, part, latest);
  search(second, part, latest);
}

void RegionIndex::collect(const Node* node, std::vector<RegionPointer>& regions) {
  if (node == nullptr) return;
  regions.push_back(node->region);
  for (const Tree& child : node->children) collect(child.get(), regions);
}

void RegionIndex::insert(const RegionPointer& region) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back({region->range.address, region});
}

void RegionIndex::index_arrivals() const {
  // In order of address, each follows the path of the one before, which is in the cache.
  std::ranges::sort(arrivals_, {}, &Arrival::address);
  for (std::size_t i = 0; i < arrivals_.size(); ++i) {
    // Sorted, they lie all over the heap.
    if (constexpr std::size_t ahead = 16; i + ahead < arrivals_.size()) {
      __builtin_prefetch(&arrivals_[i + ahead].region->serial);
      __builtin_prefetch(&arrivals_[i + ahead].region->range.id);
    }
    auto& [address, region] = arrivals_[i];
    const Descriptor range = region->range;
    const std::uint64_t serial = region->serial;
    insert_into(
        trees_[space_of(range)],
        std::make_unique<Node>(Node{std::move(region), address, address + range.bytes, serial}));
  }
  arrivals_.clear();
}

void RegionIndex::erase(const RegionRecord& region) {
  const std::lock_guard lock(mutex_);
  index_arrivals();
  const auto tree = trees_.find(space_of(region.range));
  if (tree == trees_.end()) return;
  erase_from(tree->second, region);
  if (!tree->second) trees_.erase(tree);
}

RegionPointer RegionIndex::find(const Descriptor& part) const {
  const std::lock_guard lock(mutex_);
  index_arrivals();
  const auto tree = trees_.find(space_of(part));
  const Node* latest = nullptr;
  if (tree != trees_.end()) search(tree->second.get(), part, latest);
  return latest != nullptr ? latest->region : nullptr;
}

std::vector<RegionPointer> RegionIndex::all() const {
  std::vector<RegionPointer> regions;
  {
    const std::lock_guard lock(mutex_);
    index_arrivals();
    for (const auto& [space, tree] : trees_) collect(tree.get(), regions);
  }
  std::ranges::sort(regions, {}, [](const RegionPointer& region) { return region->serial; });
  return regions;
}

std::uint64_t LocalRegions::random_number() {
  if (random_left_ == 0) {
    fill_random(random_.data(), sizeof random_);
    random_left_ = random_.size();
  }
  return random_[--random_left_];
}

RegionPointer LocalRegions::add(RegionRecord record, std::shared_ptr<const Backing> backing) {
  const std::lock_guard lock(mutex_);
  if (free_slots_.empty()) {
    if (slots_.size() > slot_mask) {
      throw InputError(fmt::format("an agent holds at most {} regions", slots_.size()));
    }
    free_slots_.push_back(static_cast<std::uint32_t>(slots_.size()));
    slots_.emplace_back();
  }
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  // The top bit keeps an id from being zero, which means every region.
  record.id = (random_number() & ~slot_mask) | slot | ~(largest >> 1U);
  record.serial = ++last_serial_;
  auto region = std::make_shared<RegionEntry>(record);
  if (backing) region->set_backing(std::move(backing));
  slots_[slot] = region;
  index_.insert(region);
  return region;
}

void LocalRegions::remove(RegionEntry& region) {
  const std::lock_guard lock(mutex_);
  if (!region.registered.exchange(false)) return;
  index_.erase(region);
  slots_[region.id & slot_mask].reset();
  free_slots_.push_back(static_cast<std::uint32_t>(region.id & slot_mask));
}

RegionPointer LocalRegions::find(std::uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const std::uint64_t slot = id & slot_mask;
  return slot < slots_.size() && slots_[slot] && slots_[slot]->id == id ? slots_[slot] : nullptr;
}

std::uint64_t LocalRegions::last_serial() const {
  const std::lock_guard lock(mutex_);
  return last_serial_;
}

}  // namespace gpuyard::transfer::detail
