#include "kube/common/node_protocol.hpp"

#include <array>

#include "base/json_fields.hpp"
#include "base/text.hpp"

namespace gpuyard::kube {
namespace {

constexpr std::array<std::string_view, 3> outcome_names{"applied", "reload-needed", "failed"};

}  // namespace

void describe(JsonFields& field, CardModes& card) {
  field.required("pci", card.pci);
  field.null_if_empty("compute", card.compute);
  field.null_if_empty("memory", card.memory);
}

void describe(JsonFields& field, PartitionModes& modes) {
  field.required("cards", modes.cards);
}

void describe(JsonFields& field, PartitionRequest& request) {
  field.required("id", request.id);
  field.required("cards", request.cards);
  field("may_reload_driver", request.may_reload_driver);
}

void describe(JsonFields& field, PartitionResult& result) {
  using Outcome = PartitionResult::Outcome;
  field.required("id", result.id);
  field.converted(
      "outcome", result.outcome,
      [](Outcome outcome) { return outcome_names.at(static_cast<std::size_t>(outcome)); },
      [](const Json& name) {
        return parse_enum<Outcome>(outcome_names, name.as<std::string>(), "outcome");
      });
  field.null_if_empty("message", result.message);
}

void describe(JsonFields& field, TestResult& result) {
  field.required("id", result.id);
  field.required("verdict", result.verdict);
  field.null_if_empty("action", result.action);
  field.null_if_empty("message", result.message);
  field.null_if_empty("record", result.record);
}

std::string encode(const PartitionModes& modes) {
  return to_json(modes).dump();
}

std::string encode(const PartitionRequest& request) {
  return to_json(request).dump();
}

std::string encode(const PartitionResult& result) {
  return to_json(result).dump();
}

std::string encode(const TestRequest& request) {
  return request.id;
}

std::string encode(const TestResult& result) {
  return to_json(result).dump();
}

template <class Message>
std::optional<Message> read_message(const Annotations& annotations) try {
  const auto found = annotations.find(Message::annotation);
  if (found == annotations.end() || trim(found->second).empty()) return std::nullopt;
  if constexpr (std::same_as<Message, TestRequest>) {
    return TestRequest{std::string(trim(found->second))};
  } else {
    return from_json<Message>(Json::parse(found->second, Message::annotation));
  }
} catch (const InputError&) {
  return std::nullopt;
}

template std::optional<PartitionModes> read_message(const Annotations&);
template std::optional<PartitionRequest> read_message(const Annotations&);
template std::optional<PartitionResult> read_message(const Annotations&);
template std::optional<TestRequest> read_message(const Annotations&);
template std::optional<TestResult> read_message(const Annotations&);

}  // namespace gpuyard::kube
