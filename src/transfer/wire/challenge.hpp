#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gpuyard/deadline.hpp"

// Both ends of a new connection prove that they hold a key, without sending it:
//
//   server: magic, incarnation, nonce
//   caller: nonce, name, HMAC(key, "caller" + all so far)
//   server: HMAC(key, "server" + all so far)
//
// The caller goes first, so that a stranger who connects gets nothing to guess a token against.

namespace gpuyard::transfer::detail {

inline constexpr std::size_t max_name_bytes = 1024;

struct Credential {
  std::uint64_t incarnation = 0;  ///< 0 at a metadata server
  std::string secret;             ///< from the metadata; empty at a metadata server
  std::string token;
};

void fill_random(void* data, std::size_t bytes);
std::string random_bytes(std::size_t count);
std::uint64_t random_number();

/// Loads OpenSSL's libcrypto on first use, so that other commands do not pay for it. Throws
/// Unavailable.
std::string hmac_sha256(std::string_view key, std::string_view message);
std::string sha256(std::string_view message);

/// The server's part. Returns the caller's name, or throws Error.
std::string challenge_caller(int socket, const Credential& credential, Deadline deadline);

/// The caller's part. Throws Error.
void answer_challenge(int socket, const Credential& credential, std::string_view own_name,
                      Deadline deadline);

}  // namespace gpuyard::transfer::detail
