#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gpuyard/verdict.hpp"

/// The operator and a node's agent talk through annotations of the Node. The operator decides and
/// drains, and the agent acts on the node. Each annotation has one writer.
///
/// A request has an id, and its result repeats that id. The agent acts on a request only while no
/// result has its id, so either side can restart at any moment. The operator removes its request
/// when it is done, and the last result stays.
namespace gpuyard::kube {

using Annotations = std::map<std::string, std::string>;

/// These are one card's partition modes, in lower case, such as "cpx" and "nps4".
struct CardModes {
  std::string pci;
  std::string compute;  ///< This is empty for a card that cannot be partitioned.
  std::string memory;   ///< This is empty for a card that has no memory modes.

  bool operator==(const CardModes&) const = default;
};

/// The agent publishes the modes of every AMD card, excluded ones too, in order of PCI address.
/// AMD's profiles count GPUs in that order.
struct PartitionModes {
  static constexpr const char* annotation = "gpuyard.io/partition-modes";

  std::vector<CardModes> cards;
};

/// The operator writes this request once it has drained the node. An agent that has
/// --set-partitions journals the change, applies it, reads it back and offers the new units.
struct PartitionRequest {
  static constexpr const char* annotation = "operator.gpuyard.io/partition-request";

  std::string id;
  /// A card that is not listed, and a mode that is empty, are left as they are.
  std::vector<CardModes> cards;
  /// A new memory mode takes effect when the driver is loaded again. This is false where KMM has
  /// loaded the driver, because the host's modprobe would then load a different one.
  bool may_reload_driver = false;
};

/// The agent writes this result in the same patch as the PartitionModes that it has read back.
struct PartitionResult {
  static constexpr const char* annotation = "gpuyard.io/partition-result";

  enum class Outcome {
    applied,
    /// The driver has taken the memory mode, and must now be loaded again. The operator has KMM do
    /// that, or reboots the node, and then repeats the request under a new id.
    reload_needed,
    failed,
  };

  std::string id;
  Outcome outcome = Outcome::failed;
  std::string message;  ///< This is the cause, unless the modes were applied.
};

/// This request makes an agent that has --test-runner run `prove` on the GPUs that no pod holds.
/// The annotation is the id as plain text, so that an administrator can ask too:
/// `kubectl annotate --overwrite node NAME gpuyard.io/test-request=$RANDOM`.
struct TestRequest {
  static constexpr const char* annotation = "gpuyard.io/test-request";

  std::string id;
};

/// The agent writes this result, and also posts it as an event and as the Node's test_condition.
/// A test that could not be run, or that left a GPU out, is unknown and not a pass. A test that the
/// agent starts by itself leaves this annotation alone.
struct TestResult {
  static constexpr const char* annotation = "gpuyard.io/test-result";

  std::string id;
  Verdict verdict = Verdict::unknown;
  std::string action;   ///< This is the verdict's action, such as "reset-gpu" or "none".
  std::string message;  ///< This says what failed, or what could not be tested.
  std::string record;   ///< This is the record's path on the host.
};

/// This condition of a Node is True after a failed test, and False after a pass.
inline constexpr const char* test_condition = "GPUTestFailed";

/// Each function returns the text of the message's annotation.
std::string encode(const PartitionModes& modes);
std::string encode(const PartitionRequest& request);
std::string encode(const PartitionResult& result);
std::string encode(const TestRequest& request);
std::string encode(const TestResult& result);

/// Returns the message, or nothing if its annotation is missing, empty or malformed.
template <class Message>
std::optional<Message> read_message(const Annotations& annotations);

template <class Message>
void write_message(Annotations& annotations, const Message& message) {
  annotations[Message::annotation] = encode(message);
}

}  // namespace gpuyard::kube
