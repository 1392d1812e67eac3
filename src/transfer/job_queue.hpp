#pragma once

#include <list>
#include <optional>
#include <unordered_map>

namespace gpuyard::transfer::detail {

class TransferJob;

/// A JobQueue is a first-in, first-out queue from which a failed job's entry can be removed in
/// constant time. A job has at most one entry.
template <class Entry>
class JobQueue {
 public:
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] const Entry& front() const { return entries_.front().second; }

  /// Appends an entry, unless `job` has one already. An entry of no job is always appended.
  void push(const TransferJob* job, Entry entry) {
    if (places_.contains(job)) return;
    const auto place = entries_.emplace(entries_.end(), job, std::move(entry));
    if (job != nullptr) places_.emplace(job, place);
  }

  Entry pop() { return take(entries_.begin()); }

  std::optional<Entry> remove(const TransferJob& job) {
    const auto place = places_.find(&job);
    return place != places_.end() ? std::optional(take(place->second)) : std::nullopt;
  }

 private:
  using Entries = std::list<std::pair<const TransferJob*, Entry>>;

  Entry take(typename Entries::iterator place) {
    Entry entry = std::move(place->second);
    places_.erase(place->first);
    entries_.erase(place);
    return entry;
  }

  Entries entries_;
  std::unordered_map<const TransferJob*, typename Entries::iterator> places_;
};

}  // namespace gpuyard::transfer::detail
