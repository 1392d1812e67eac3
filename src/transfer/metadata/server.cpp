#include <fmt/format.h>

#include "base/text.hpp"
#include "gpuyard/transfer/metadata_server.hpp"
#include "transfer/engine.hpp"
#include "transfer/wire/listener.hpp"
#include "transfer/wire/socket.hpp"

// After the challenge, the caller sends one message and the server answers with one.

namespace gpuyard::transfer {
namespace {

using namespace detail;

enum class Verb : std::uint8_t { fetch, load, withdraw, ok, refused };

struct Message {
  Verb verb;
  std::string body;
};

void send_message(int socket, const Message& message, Deadline deadline) {
  send_all(socket, Encoder().put(message.verb).put_text(message.body).bytes(), deadline);
}

Message receive_message(int socket, Deadline deadline) {
  constexpr std::size_t piece_bytes = 1U << 20U;
  const std::string head = receive_exactly(socket, 1 + sizeof(std::uint32_t), deadline);
  Decoder decoder(head, "the message");
  Message message{decoder.get_enum(Verb::refused)};
  const std::size_t bytes = decoder.get<std::uint32_t>();
  if (bytes > max_metadata_bytes) decoder.reject("is oversized");
  // Memory is taken as the bytes arrive, not as they are promised.
  while (message.body.size() < bytes) {
    message.body +=
        receive_exactly(socket, std::min(piece_bytes, bytes - message.body.size()), deadline);
  }
  return message;
}

Message answer(TransferEngine& engine, const std::string& caller, const Message& message) try {
  if (message.verb == Verb::fetch) return {Verb::ok, engine.full_metadata()};
  if (message.verb == Verb::load) {
    engine.peers().add(message.body);
  } else {
    engine.peers().remove(caller, Decoder(message.body, "the message").get<std::uint64_t>());
  }
  return {Verb::ok};
} catch (const Error& error) {
  return {Verb::refused, error.what()};
}

UniqueFd await_server(const MetadataAddress& server, Deadline deadline) {
  constexpr Seconds pause{0.05};
  for (;;) {
    try {
      return connect_tcp({server.host}, server.port, deadline);
    } catch (const Unavailable&) {
      if (deadline.remaining() < 2 * pause) throw;
      std::this_thread::sleep_for(pause);
    }
  }
}

std::string call(const Agent& agent, const MetadataAddress& server, const Message& message) {
  const AgentOptions& options = agent.engine()->options();
  UniqueFd first = await_server(server, Deadline::after(options.connect_timeout));
  const auto name = fmt::format("the metadata server at {} port {}", server.host, server.port);
  Message reply{};
  try {
    const auto deadline = Deadline::after(options.connect_timeout);
    const UniqueFd socket = retry_if_cut([&] {
      UniqueFd next = std::exchange(first, {});
      if (!next) next = connect_tcp({server.host}, server.port, deadline);
      answer_challenge(next.get(), {.token = options.token}, agent.name(), deadline);
      return next;
    });
    send_message(socket.get(), message, deadline);
    reply = receive_message(socket.get(), deadline);
  } catch (const Error& error) {
    throw Unavailable(fmt::format("cannot use {}: {}", name, error.what()));
  }
  if (reply.verb == Verb::ok) return std::move(reply.body);
  throw InputError(fmt::format("{} refused: {}", name, printable(reply.body)));
}

}  // namespace

struct MetadataServer::Impl {
  Impl(const std::shared_ptr<TransferEngine>& engine, UniqueFd listening)
      : port(port_of(listening.get())),
        listener({.token = engine->options().token},
                 [engine](int socket, const std::string& caller) {
                   const auto deadline = Deadline::after(engine->options().connect_timeout);
                   const Message message = receive_message(socket, deadline);
                   send_message(socket, answer(*engine, caller, message), deadline);
                 }) {
    listener.add(std::move(listening));
  }

  std::uint16_t port;
  Listener listener;
};

MetadataServer::MetadataServer(const Agent& agent, const MetadataAddress& address) {
  if (agent.engine()->options().token.empty() && !is_loopback(address.host)) {
    throw InputError(fmt::format(
        "a metadata server at '{}' would let any host into this process's memory; give every agent "
        "the same secret in GPUYARD_TRANSFER_TOKEN, or listen at 127.0.0.1",
        address.host));
  }
  impl_ = std::make_unique<Impl>(agent.engine(), listen_tcp(address.host, address.port));
}

MetadataServer::MetadataServer(MetadataServer&&) noexcept = default;
MetadataServer& MetadataServer::operator=(MetadataServer&&) noexcept = default;
MetadataServer::~MetadataServer() = default;

std::uint16_t MetadataServer::port() const {
  return impl_->port;
}

Peer fetch_metadata(Agent& agent, const MetadataAddress& server) {
  return agent.add_peer(call(agent, server, {Verb::fetch}));
}

void send_metadata(const Agent& agent, const MetadataAddress& server, std::string_view metadata) {
  call(agent, server, {Verb::load, std::string(metadata)});
}

void withdraw_metadata(const Agent& agent, const MetadataAddress& server) {
  call(agent, server,
       {Verb::withdraw, std::string(bytes_of(agent.engine()->identity().incarnation))});
}

}  // namespace gpuyard::transfer
