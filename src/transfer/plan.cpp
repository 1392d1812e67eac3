#include "transfer/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_map>

namespace gpuyard::transfer::detail {
namespace {

/// Numbers regions in the order of their first use.
class RegionNumbers {
 public:
  explicit RegionNumbers(std::vector<RegionPointer>& regions) : regions_(regions) {}

  std::uint32_t of(const RegionPointer& region) {
    if (regions_.empty()) {
      regions_.push_back(region);  // most lists have one region, and then need no map
    } else if (regions_[last_] != region) {
      last_ = 0;
      if (regions_.front() == region) return 0;
      const auto [entry, added] = numbers_.try_emplace(region.get(), regions_.size());
      if (added) regions_.push_back(region);
      last_ = entry->second;
    }
    return last_;
  }

 private:
  std::vector<RegionPointer>& regions_;
  std::unordered_map<const RegionEntry*, std::uint32_t> numbers_;
  std::uint32_t last_ = 0;
};

[[noreturn]] void throw_not_registered(const Descriptor& part, std::uint64_t index,
                                       std::string_view owner) {
  const std::string place = part.kind == MemoryKind::host
                                ? "host memory"
                                : fmt::format("{} {}", to_string(part.kind), part.id);
  throw NotRegistered(fmt::format(
      "descriptor {} ({} bytes at {:#x} of {}) lies within no known region of agent '{}'; register "
      "it, and load metadata that was made after that",
      index, part.bytes, part.address, place, owner));
}

/// Walks one side of a request.
class Side {
 public:
  struct Item {
    std::uint64_t address;
    std::uint64_t bytes;
    std::uint32_t region;
  };

  Side(const Selection& selection, const char* name, std::vector<RegionPointer>& used)
      : list_(selection.list), indices_(selection.indices), name_(name), numbers_(used) {}

  [[nodiscard]] std::uint64_t size() const { return indices_ ? indices_->size() : list_.size; }

  Item at(std::uint64_t position) {
    const std::uint64_t index = indices_ ? (*indices_)[position] : position;
    if (index >= list_.size) {
      throw InputError(
          fmt::format("{} index {} is past the end of a list of {}", name_, index, list_.size));
    }
    const auto& run = list_.runs.size() == list_.size
                          ? list_.runs[index]
                          : *std::prev(std::ranges::upper_bound(list_.runs, index, {},
                                                                &ResolvedList::Run::first_index));
    return {run.address + (index - run.first_index) * run.stride, run.bytes,
            numbers_.of(list_.regions[run.region])};
  }

 private:
  const ResolvedList& list_;
  std::optional<std::span<const std::uint64_t>> indices_;
  const char* name_;
  RegionNumbers numbers_;
};

void require_rights(const TransferPlan& plan) {
  if (is_storage(plan.local_kind)) {
    throw InputError(
        fmt::format("{} is the remote side of a request, with the agent itself as the peer",
                    plan.local_kind == MemoryKind::file ? "a file" : "an object"));
  }
  if (plan.local_kind == MemoryKind::device && plan.remote_kind == MemoryKind::object &&
      plan.writes()) {
    throw InputError("an object is written from host memory; copy the data there first");
  }
  const auto is_immutable = [](const RegionPointer& region) { return region->immutable.load(); };
  if (!plan.writes() && std::ranges::any_of(plan.local, is_immutable)) {
    throw InputError("cannot read into a buffer that is read-only");
  }
  for (const auto& region : plan.remote) {
    if (region->access == Access::read_write) continue;
    if (region->access == Access::read_only && !plan.writes()) continue;
    throw InputError(fmt::format("cannot {} the remote region at {:#x}: it is registered as {}",
                                 to_string(plan.operation), region->range.address,
                                 region->access == Access::read_only ? "read-only" : "local only"));
  }
}

}  // namespace

ResolvedList resolve(const DescriptorList& list, const RegionIndex& index, std::string_view owner) {
  ResolvedList resolved;
  resolved.runs.reserve(list.runs().size());
  RegionNumbers numbers(resolved.regions);
  RegionPointer region;
  for (const auto& [first, stride, count] : list.runs()) {
    resolved.kind = first.kind;
    // A strided run may cross from one region into the next.
    for (std::uint64_t done = 0; done < count;) {
      Descriptor part = first;
      part.address += done * stride;
      if (!region || !region->covers(part)) region = index.find(part);
      if (!region) throw_not_registered(part, resolved.size, owner);
      const std::uint64_t room =
          region->range.bytes - (part.address - region->range.address) - part.bytes;
      const std::uint64_t left = count - done;
      const std::uint64_t taken = stride == 0 ? left : std::min(left - 1, room / stride) + 1;
      resolved.runs.push_back(
          {resolved.size, part.address, part.bytes, stride, numbers.of(region)});
      resolved.size += taken;
      done += taken;
    }
  }
  return resolved;
}

void TransferPlan::add(const Segment& segment) {
  // A write of no bytes still replaces an object.
  const bool replaces_object = writes() && remote_kind == MemoryKind::object;
  if (segment.bytes == 0 && !replaces_object) return;
  bytes += segment.bytes;
  if (!segments.empty()) {
    Segment& last = segments.back();
    if (last.local + last.bytes == segment.local && last.remote + last.bytes == segment.remote &&
        last.local_region == segment.local_region && last.remote_region == segment.remote_region) {
      last.bytes += segment.bytes;
      return;
    }
  }
  segments.push_back(segment);
}

void TransferPlan::cut(BatchLimits limits) {
  const auto too_long = [&](const Segment& segment) { return segment.bytes > limits.bytes; };
  if (std::ranges::any_of(segments, too_long)) {
    std::vector<Segment> pieces;
    for (Segment rest : segments) {
      for (; too_long(rest); rest.bytes -= limits.bytes) {
        pieces.push_back(rest);
        pieces.back().bytes = limits.bytes;
        rest.local += limits.bytes;
        rest.remote += limits.bytes;
      }
      pieces.push_back(rest);
    }
    segments = std::move(pieces);
  }
  batch_ends.clear();
  for (std::size_t end = 0; end < segments.size();) {
    const std::size_t last = std::min(segments.size(), end + limits.segments);
    for (std::uint64_t room = limits.bytes; end < last && segments[end].bytes <= room; ++end) {
      room -= segments[end].bytes;
    }
    batch_ends.push_back(end);
  }
}

std::span<const Segment> TransferPlan::batch(std::size_t index) const {
  const std::size_t first = index == 0 ? 0 : batch_ends[index - 1];
  return std::span(segments).subspan(first, batch_ends[index] - first);
}

TransferPlan make_plan(Operation operation, const Selection& local, const Selection& remote) {
  TransferPlan plan{
      .operation = operation, .local_kind = local.list.kind, .remote_kind = remote.list.kind};
  Side ours(local, "local", plan.local);
  Side theirs(remote, "remote", plan.remote);
  if (ours.size() != theirs.size()) {
    throw InputError(fmt::format("the local side has {} descriptors and the remote side {}",
                                 ours.size(), theirs.size()));
  }
  plan.descriptors = ours.size();
  if (plan.descriptors > TransferPlan::max_descriptors) {
    throw InputError(fmt::format("a request has at most {} descriptors, and this one has {}",
                                 TransferPlan::max_descriptors, plan.descriptors));
  }
  plan.segments.reserve(plan.descriptors);
  for (std::uint64_t position = 0; position < plan.descriptors; ++position) {
    const auto here = ours.at(position);
    const auto there = theirs.at(position);
    if (here.bytes != there.bytes) {
      throw InputError(
          fmt::format("descriptor {} has {} bytes on the local side and {} on the "
                      "remote side",
                      position, here.bytes, there.bytes));
    }
    plan.add({here.address, there.address, here.bytes, here.region, there.region});
  }
  require_rights(plan);
  return plan;
}

void require_no_overlap(const TransferPlan& plan) {
  if (plan.local_kind != plan.remote_kind) return;
  struct Range {
    std::uint64_t start;
    std::uint64_t end;
    std::size_t side;
  };
  std::vector<Range> ranges;
  ranges.reserve(2 * plan.segments.size());
  for (const Segment& segment : plan.segments) {
    if (segment.local == segment.remote) continue;  // a copy onto itself changes nothing
    ranges.push_back({segment.local, segment.local + segment.bytes, 0});
    ranges.push_back({segment.remote, segment.remote + segment.bytes, 1});
  }
  std::ranges::sort(ranges, {}, &Range::start);
  std::array<std::uint64_t, 2> reached{};
  for (const auto& [start, end, side] : ranges) {
    if (start < reached.at(1 - side)) {
      throw InputError(fmt::format(
          "the source and the destination of the {} overlap at {:#x}; copy through another buffer",
          to_string(plan.operation), start));
    }
    reached.at(side) = std::max(reached.at(side), end);
  }
}

}  // namespace gpuyard::transfer::detail
