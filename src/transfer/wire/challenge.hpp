#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <thread>

#include "gpuyard/deadline.hpp"
#include "transfer/wire/socket.hpp"

// Both ends of a new connection prove that they hold a key, without sending it:
//
//   server: magic, incarnation, nonce
//   caller: nonce, name, HMAC(key, "caller" + all so far)
//   server: HMAC(key, "server" + all so far), or a refusal
//
// The caller goes first, so that a stranger who connects gets nothing to guess a token against.

namespace gpuyard::transfer::detail {

inline constexpr std::size_t max_name_bytes = 1024;

struct Credential {
  std::uint64_t incarnation = 0;  ///< The incarnation is 0 at a metadata server.
  std::string secret;  ///< The secret comes from the metadata, and is empty at a metadata server.
  std::string token;

  /// Returns whether anyone could compute the proof. Such a challenge admits only the same user.
  [[nodiscard]] bool is_public() const { return secret.empty() && token.empty(); }
};

/// ChallengeCut means that the server closed the connection without a verdict, as a crowded one
/// does to a slow caller.
class ChallengeCut : public Error {
 public:
  ChallengeCut() : Error("it closed the connection during the challenge") {}
};

void fill_random(void* data, std::size_t bytes);
std::string random_bytes(std::size_t count);
std::uint64_t random_number();

/// These load OpenSSL's libcrypto on first use, so that other commands do not pay for it. They
/// throw Unavailable if it is missing.
std::string hmac_sha256(std::string_view key, std::string_view message);
std::string sha256(std::string_view message);

/// Performs the server's side of the challenge, and calls `admit` before the caller learns that it
/// has passed. Returns the caller's name, or throws Error.
std::string challenge_caller(int socket, const Credential& credential, Deadline deadline,
                             const std::function<void()>& admit);

/// Performs the caller's side of the challenge. Throws Error.
void answer_challenge(int socket, const Credential& credential, std::string_view own_name,
                      Deadline deadline);

/// Returns answer_challenge() as a greeting, which `stop` interrupts.
Greeting challenge_greeting(Credential credential, std::string own_name, Deadline deadline,
                            std::stop_token stop = {});

/// Returns what `connect` returns, and calls it again a few times if it throws ChallengeCut.
template <class Connect>
UniqueFd retry_if_cut(const Connect& connect, const std::stop_token& stop = {}) {
  constexpr int attempts = 8;
  for (int attempt = 1;; ++attempt) {
    try {
      return connect();
    } catch (const ChallengeCut&) {
      if (attempt == attempts || stop.stop_requested()) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(10 * attempt));
    }
  }
}

}  // namespace gpuyard::transfer::detail
