#include "kube/api/credentials.hpp"

#include <fmt/format.h>

#include "base/process.hpp"
#include "base/text.hpp"

namespace gpuyard::kube_api {

Identity Credentials::current(Deadline deadline) {
  Identity identity{config_.token, config_.certificate, config_.key};
  if (!config_.token_file.empty()) {
    identity.token = trim(read_user_text(config_.token_file, 1U << 20U));
  } else if (!config_.exec.is_null() && identity.token.empty()) {
    const std::lock_guard lock(mutex_);
    if (!from_plugin_ || (!expiry_.empty() && expiry_ <= utc_timestamp())) {
      from_plugin_ = ask_plugin(deadline);
    }
    const Identity& plugin = *from_plugin_;
    identity.token = plugin.token;
    if (!plugin.certificate.text.empty()) {
      identity.certificate = plugin.certificate;
      identity.key = plugin.key;
    }
  }
  if (words(identity.token).size() > 1)
    throw InputError("the Kubernetes token contains white space");
  return identity;
}

void Credentials::refused() {
  const std::lock_guard lock(mutex_);
  from_plugin_.reset();
}

Identity Credentials::ask_plugin(Deadline deadline) {
  const Json& exec = config_.exec;
  ProcessSpec spec{.argv = exec.get<std::vector<std::string>>("args")};
  const auto command = exec.get<std::string>("command");
  spec.argv.insert(spec.argv.begin(), command);
  for (const auto& variable : exec["env"].items()) {
    spec.environment[variable.get<std::string>("name")] = variable.get<std::string>("value");
  }
  Json request = Json::object({{"interactive", false}});
  if (!config_.exec_cluster.is_null()) request.set("cluster", config_.exec_cluster);
  spec.environment["KUBERNETES_EXEC_INFO"] =
      Json::object(
          {{"apiVersion", exec["apiVersion"]}, {"kind", "ExecCredential"}, {"spec", request}})
          .dump();

  const Captured result = capture(spec, deadline);
  if (!result.status.ok()) {
    throw Unavailable(fmt::format("the credential plugin {} {}: {}", command,
                                  result.status.describe(), trim(result.err).substr(0, 500)));
  }
  try {
    const Json answer = Json::parse(result.out, "");
    const auto text = [&](std::string_view key) {
      return answer["status"].get<std::optional<std::string>>(key).value_or("");
    };
    Identity identity{
        text("token"), {.text = text("clientCertificateData")}, {.text = text("clientKeyData")}};
    expiry_ = text("expirationTimestamp");
    return identity;
  } catch (const InputError&) {
    // The parser's message would quote the secret.
    throw Unavailable(
        fmt::format("the credential plugin {} did not print a valid ExecCredential", command));
  }
}

}  // namespace gpuyard::kube_api
