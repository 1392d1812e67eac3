// The session's I/O, and the frames of the tcp transport.

#include "transfer/wire/session.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "transfer/engine.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {

Session::Session(TransferEngine& engine, int socket, std::string caller)
    : engine_(engine),
      socket_(socket),
      caller_(std::move(caller)),
      serves_data_(engine.find_transport("tcp") != nullptr),
      on_loopback_(comes_from_loopback(socket)) {}

void Session::serve() {
  try {
    for (;;) {
      read_frame();
      answer();
      regions_.clear();
    }
  } catch (const Cursor::Closed&) {
    finish(true);
  } catch (const std::exception&) {
    finish(false);
  }
}

void Session::await(short events) {
  std::array<pollfd, 2> watched{
      {{.fd = socket_, .events = events}, {.fd = wakeup_ ? wakeup_->fd() : -1, .events = POLLIN}}};
  // Asking the socket itself would take its lock from the side that fills it.
  while (spinner_.again()) {
    if (::poll(watched.data(), 1, 0) > 0) return;
  }
  ::poll(watched.data(), watched.size(), -1);
  if (watched[1].revents != 0) wakeup_->clear();
}

void Session::receive(void* data, std::size_t bytes) {
  cursor_.clear();
  cursor_.add(data, bytes);
  while (!cursor_.done()) {
    if (cursor_.receive(socket_) == Cursor::Progress::blocked) await(POLLIN);
  }
}

void Session::reply(ReplyHeader header, std::string_view text, std::span<const int> descriptors) {
  if (header.kind != ReplyKind::revoke) header.value = text.size();
  Cursor out;
  out.add(&header, sizeof header);
  out.add(text.data(), text.size());
  while (!out.done()) {
    if (out.send(socket_, descriptors) == Cursor::Progress::blocked) await(POLLOUT);
  }
}

void Session::read_frame() {
  FrameHeader header;
  cursor_.clear();
  cursor_.add(&header, sizeof header);
  spinner_.restart();
  while (!cursor_.done()) {
    if (has_revocations_) send_revocations();
    if (cursor_.receive(socket_) == Cursor::Progress::blocked && !spinner_.again()) await(POLLIN);
  }
  spinner_.restart();
  header.validate();
  if (on_loopback_) leave_core(header.core);
  frame_.kind = header.kind;
  frame_.extents.assign(header.extent_count, header.first);
  if (header.extent_count > 1) {
    receive(&frame_.extents[1], (header.extent_count - 1) * sizeof(Extent));
  }
  frame_.body.resize(header.body_bytes);
  receive(frame_.body.data(), frame_.body.size());
}

void Session::answer() {
  if (frame_.kind == FrameKind::write) return write();
  if (frame_.kind == FrameKind::read) return read();
  if (frame_.kind == FrameKind::notify) return notify();
  ReplyKind outcome = ReplyKind::ok;
  std::string text;
  std::vector<int> descriptors;
  try {
    switch (frame_.kind) {
      case FrameKind::handshake:
        text = answer_handshake();
        break;
      case FrameKind::attach:
        text = attach(descriptors);
        break;
      case FrameKind::release:
        release(frame_.extents.at(0).region);
        break;
      case FrameKind::stragglers:
        peer_has_stragglers_ = true;
        break;
      case FrameKind::bounce:
        text = renew_bounce();
        break;
      default:
        stage();
    }
  } catch (const Error& error) {
    const bool unavailable = dynamic_cast<const Unavailable*>(&error) != nullptr;
    outcome = unavailable ? ReplyKind::unavailable : ReplyKind::refused;
    text = error.what();
    descriptors.clear();
  }
  reply({.kind = outcome}, text, descriptors);
  kept_until_reply_.clear();
}

void Session::notify() {
  const ReplyHeader ok;
  cursor_.clear();
  cursor_.add(&ok, sizeof ok);
  if (!engine_.inbox().add({caller_, std::move(frame_.body)}, [&] { cursor_.send(socket_); })) {
    return reply({.kind = ReplyKind::refused}, "256 MiB of notifications wait to be taken");
  }
  while (!cursor_.done()) {
    if (cursor_.send(socket_) == Cursor::Progress::blocked) await(POLLOUT);
  }
}

void Session::check_extents(MemoryKind kind, bool writes) {
  region_of_extent_.clear();
  for (const auto& [id, offset, bytes] : frame_.extents) {
    if (regions_.empty() || regions_.back()->id != id) {
      RegionPointer region = engine_.regions().find(id);
      if (!region || region->access == Access::local_only || region->range.kind != kind) {
        throw Error("the region is not registered, or has been deregistered");
      }
      if (writes && region->access != Access::read_write) throw Error("the region is read-only");
      regions_.push_back(std::move(region));
    }
    if (!regions_.back()->holds(offset, bytes)) {
      throw Error(fmt::format("{} bytes at offset {} lie outside the region", bytes, offset));
    }
    region_of_extent_.push_back(regions_.back().get());
  }
}

bool Session::regions_remain() const {
  return std::ranges::all_of(regions_,
                             [](const auto& region) { return region->registered.load(); });
}

void Session::add_extents_to_cursor() {
  if (!serves_data_) throw Error("it does not allow tcp");
  check_extents(MemoryKind::host, frame_.kind == FrameKind::write);
  for (std::size_t i = 0; i < frame_.extents.size(); ++i) {
    const std::uint64_t address = region_of_extent_[i]->range.address + frame_.extents[i].offset;
    cursor_.add(reinterpret_cast<void*>(address), frame_.extents[i].bytes);
  }
}

void Session::write() {
  std::uint64_t left = frame_.data_bytes();
  std::string refusal;
  cursor_.clear();
  try {
    add_extents_to_cursor();
  } catch (const Error& error) {
    refusal = error.what();
  }
  while (refusal.empty() && !cursor_.done()) {
    Cursor::Progress progress{};
    if (const Touch touch(*this); regions_remain()) {
      progress = cursor_.receive(socket_);
    } else {
      refusal = "the region was deregistered";
      left = cursor_.left();
    }
    if (progress == Cursor::Progress::blocked) {
      await(POLLIN);
    } else {
      spinner_.restart();
    }
  }
  if (refusal.empty()) return reply({});
  std::vector<char> unwanted(left);
  receive(unwanted.data(), unwanted.size());
  reply({.kind = ReplyKind::refused}, refusal);
}

void Session::read() {
  const ReplyHeader opening{.kind = ReplyKind::data,
                            .value = frame_.body.size() + frame_.data_bytes()};
  ReplyHeader closing;
  cursor_.clear();
  cursor_.add(&opening, sizeof opening);
  cursor_.add(frame_.body.data(), frame_.body.size());
  try {
    add_extents_to_cursor();
  } catch (const Error& error) {
    return reply({.kind = ReplyKind::refused}, error.what());
  }
  cursor_.add(&closing, sizeof closing);
  while (!cursor_.done()) {
    Cursor::Progress progress{};
    {
      const Touch touch(*this);
      if (closing.kind == ReplyKind::ok && cursor_.left() > sizeof closing && !regions_remain()) {
        if (!cursor_.started()) break;
        // The promised length must follow, so zeros do, and the closing header disowns them.
        cursor_.detach_all_but_last();
        closing.kind = ReplyKind::refused;
      }
      progress = cursor_.send(socket_);
    }
    if (progress == Cursor::Progress::blocked) {
      await(POLLOUT);
    } else {
      spinner_.restart();
    }
  }
  if (!cursor_.started()) reply({.kind = ReplyKind::refused}, "the region was deregistered");
}

}  // namespace gpuyard::transfer::detail
