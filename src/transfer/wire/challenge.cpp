#include "transfer/wire/challenge.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <cerrno>

#include "base/shared_library.hpp"
#include "transfer/wire/codec.hpp"
#include "transfer/wire/cursor.hpp"
#include "transfer/wire/libcrypto.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {
namespace {

constexpr std::string_view magic = "gpuyard1";
constexpr std::size_t nonce_bytes = 32;
constexpr std::size_t proof_bytes = 32;
constexpr std::size_t opening_bytes = magic.size() + sizeof(std::uint64_t) + nonce_bytes;

// A server sends one of these in place of its proof.
constexpr std::string_view wrong_proof = "refused: the proof is not right ";
constexpr std::string_view wrong_user = "refused: it is not the same user";
static_assert(wrong_proof.size() == proof_bytes && wrong_user.size() == proof_bytes);

constexpr const char* other_user_advice =
    "without a token, both ends must run as the same user on one host; otherwise give both the "
    "same secret in GPUYARD_TRANSFER_TOKEN";

Libcrypto load_libcrypto() {
  const auto library = SharedLibrary::open({"libcrypto.so.3", "libcrypto.so.1.1", "libcrypto.so"});
  if (!library) throw Unavailable("transfers need OpenSSL: " + library.absence().detail);
  Libcrypto functions;
  library->bind(functions.sha256, "EVP_sha256");
  library->bind(functions.hmac, "HMAC");
  library->bind(functions.digest, "SHA256");
  return functions;
}

const Libcrypto& libcrypto() {
  static const Libcrypto functions = load_libcrypto();
  return functions;
}

std::string proof(const Credential& credential, const std::string& role_and_transcript) {
  return hmac_sha256(Encoder().put_text(credential.secret).put_text(credential.token).bytes(),
                     role_and_transcript);
}

/// Takes the same time wherever the two differ.
bool same_proof(std::string_view a, std::string_view b) {
  unsigned difference = 0;
  for (std::size_t i = 0; i < proof_bytes; ++i) difference |= static_cast<unsigned>(a[i] ^ b[i]);
  return difference == 0;
}

}  // namespace

void fill_random(void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::getrandom(static_cast<char*>(data) + done, bytes - done, 0);
    if (count < 0 && errno != EINTR) throw_errno("cannot get random numbers");
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  fill_random(bytes.data(), count);
  return bytes;
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  fill_random(&number, sizeof number);
  return number;
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
  const Libcrypto& crypto = libcrypto();
  std::string result(proof_bytes, '\0');
  if (crypto.hmac(crypto.sha256(), key.data(), static_cast<int>(key.size()),
                  reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                  reinterpret_cast<unsigned char*>(result.data()), nullptr) == nullptr) {
    throw Unavailable("OpenSSL refuses to compute HMAC-SHA256; check its configuration");
  }
  return result;
}

std::string sha256(std::string_view message) {
  std::string result(proof_bytes, '\0');
  if (libcrypto().digest(reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                         reinterpret_cast<unsigned char*>(result.data())) == nullptr) {
    throw Unavailable("OpenSSL refuses to compute SHA-256; check its configuration");
  }
  return result;
}

std::string challenge_caller(int socket, const Credential& credential, Deadline deadline,
                             const std::function<void()>& admit) {
  std::string transcript(magic);
  transcript += bytes_of(credential.incarnation);
  transcript += random_bytes(nonce_bytes);
  send_all(socket, transcript, deadline);

  const std::string head = receive_exactly(socket, nonce_bytes + sizeof(std::uint32_t), deadline);
  const auto name_bytes =
      Decoder(std::string_view(head).substr(nonce_bytes), "the answer").get<std::uint32_t>();
  if (name_bytes > max_name_bytes) throw Error("the caller does not speak this protocol");
  std::string name = receive_exactly(socket, name_bytes, deadline);
  transcript += head + name;
  if (!same_proof(receive_exactly(socket, proof_bytes, deadline),
                  proof(credential, "caller" + transcript))) {
    send_all(socket, wrong_proof, deadline);
    throw Error("the caller failed the challenge");
  }
  if (credential.is_public() && peer_user(socket) != ::geteuid()) {
    send_all(socket, wrong_user, deadline);
    throw Error("the caller is another user");
  }
  admit();
  send_all(socket, proof(credential, "server" + transcript), deadline);
  return name;
}

void answer_challenge(int socket, const Credential& credential, std::string_view own_name,
                      Deadline deadline) {
  std::string transcript;
  try {
    transcript = receive_exactly(socket, opening_bytes, deadline);
  } catch (const Cursor::Closed&) {
    throw WrongListener("what listens there closed the connection");
  }
  if (!transcript.starts_with(magic))
    throw WrongListener("what listens there is not a gpuyard agent");
  if (!std::string_view(transcript)
           .substr(magic.size())
           .starts_with(bytes_of(credential.incarnation))) {
    throw WrongListener("another agent listens there now; load its new metadata");
  }
  // What a caller sends to a metadata server is a credential too.
  if (credential.is_public() && peer_user(socket).value_or(::geteuid()) != ::geteuid()) {
    throw Error(std::string("another user listens there; ") + other_user_advice);
  }
  const std::string answer = random_bytes(nonce_bytes) + Encoder().put_text(own_name).bytes();
  transcript += answer;
  std::string verdict;
  try {
    send_all(socket, answer + proof(credential, "caller" + transcript), deadline);
    verdict = receive_exactly(socket, proof_bytes, deadline);
  } catch (const Cursor::Closed&) {
    throw ChallengeCut();
  }
  if (verdict == wrong_proof) {
    throw Error(
        "it refused this agent's credentials; both ends need the same GPUYARD_TRANSFER_TOKEN");
  }
  if (verdict == wrong_user) throw Error(std::string("it refused this user; ") + other_user_advice);
  if (!same_proof(verdict, proof(credential, "server" + transcript))) {
    throw WrongListener("it failed the challenge, so it is not the agent that it claims to be");
  }
}

Greeting challenge_greeting(Credential credential, std::string own_name, Deadline deadline,
                            std::stop_token stop) {
  auto exchange = [credential = std::move(credential), own_name = std::move(own_name), deadline,
                   stop](int socket) {
    const std::stop_callback interrupt(stop, [socket] { ::shutdown(socket, SHUT_RDWR); });
    answer_challenge(socket, credential, own_name, deadline);
  };
  return {opening_bytes, std::move(exchange), std::move(stop)};
}

}  // namespace gpuyard::transfer::detail
