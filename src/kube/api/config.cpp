#include "kube/api/config.hpp"

#include <fmt/format.h>

#include <map>

#include "base/base64.hpp"
#include "base/environment.hpp"
#include "base/file.hpp"
#include "base/json_kind.hpp"
#include "base/text.hpp"
#include "kube/api/yaml.hpp"

namespace gpuyard::kube_api {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_file_bytes = std::size_t{16} << 20U;

/// A name may be written as a bare number.
std::string text_of(const Json& object, std::string_view key) {
  const Json& value = object[key];
  if (kind_of(value) == JsonKind::integer) return value.dump();
  return object.get<std::optional<std::string>>(key).value_or("");
}

/// A cluster, user or context. Its paths are relative to the file that it stands in.
struct Entry {
  Json value;
  fs::path file;

  [[nodiscard]] fs::path path(std::string_view key) const {
    const std::string name = text_of(value, key);
    return name.empty() ? fs::path() : fs::absolute(file).parent_path() / name;
  }

  [[nodiscard]] Pem pem(const std::string& key) const {
    std::string data;
    for (const std::string folded = text_of(value, key + "-data"); auto word : words(folded)) {
      data += word;
    }
    if (data.empty()) return {.file = path(key)};
    try {
      return {.text = from_base64(data)};
    } catch (const InputError&) {
      throw InputError(fmt::format("{}-data is not valid base64", key));
    }
  }
};

struct Merged {
  std::string current_context;
  std::map<std::pair<std::string, std::string>, Entry> entries;  ///< by kind and name

  void add(const fs::path& file) {
    const auto documents = parse_yaml(read_user_text(file, max_file_bytes), file.string());
    if (documents.empty()) return;
    try {
      const Json& document = documents.front();
      // The message for a wrong type would quote the file, which may be a bare secret.
      if (kind_of(document) != JsonKind::object)
        throw InputError("its top level is not a YAML mapping");
      if (current_context.empty()) current_context = text_of(document, "current-context");
      for (const std::string kind : {"cluster", "user", "context"}) {
        for (const auto& item : document[kind + 's'].items()) {
          entries.try_emplace({kind, text_of(item, "name")}, Entry{item[kind], file});
        }
      }
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{} is not a valid kubeconfig: {}", file.string(), error.what()));
    }
  }

  [[nodiscard]] const Entry& get(const std::string& kind, const std::string& name) const {
    const auto found = entries.find({kind, name});
    if (found == entries.end()) throw InputError(fmt::format("there is no {} \"{}\"", kind, name));
    return found->second;
  }
};

void read_cluster(const Entry& cluster, Config& config) {
  config.server = text_of(cluster.value, "server");
  if (config.server.empty()) throw InputError("the context's cluster has no server field");
  if (!contains(config.server, "://")) config.server.insert(0, "https://");
  while (config.server.ends_with('/')) config.server.pop_back();
  config.authority = cluster.pem("certificate-authority");
  config.skip_verification =
      cluster.value.get<std::optional<bool>>("insecure-skip-tls-verify").value_or(false);
  config.tls_server_name = text_of(cluster.value, "tls-server-name");
  if (auto proxy = text_of(cluster.value, "proxy-url"); !proxy.empty()) config.proxy = proxy;
}

void read_user(const Entry& user, const Entry& cluster, Config& config) {
  config.certificate = user.pem("client-certificate");
  config.key = user.pem("client-key");
  config.token = trim(text_of(user.value, "token"));
  config.token_file = user.path("tokenFile");
  if (!user.value["auth-provider"].is_null()) {
    throw InputError("auth-provider is not supported; use an exec credential plugin or a token");
  }
  if (const auto name = text_of(user.value, "as"); !name.empty()) {
    config.headers.push_back("Impersonate-User: " + printable(name));
    for (const auto& group : user.value.get<std::vector<std::string>>("as-groups")) {
      config.headers.push_back("Impersonate-Group: " + printable(group));
    }
  }
  config.exec = user.value["exec"];
  if (config.exec.is_null()) return;
  if (const Entry exec{config.exec, user.file}; contains(text_of(exec.value, "command"), "/")) {
    config.exec.set("command", exec.path("command").string());
  }
  if (config.exec["provideClusterInfo"] == Json(true)) config.exec_cluster = cluster.value;
}

}  // namespace

Config read_kubeconfig(const std::vector<fs::path>& files, const std::string& context) {
  Merged merged;
  std::vector<std::string> names;
  for (const auto& file : files) {
    merged.add(file);
    names.push_back(file.string());
  }
  try {
    const std::string& name = context.empty() ? merged.current_context : context;
    if (name.empty()) throw InputError("there is no current-context; choose a context");
    const Json& chosen = merged.get("context", name).value;
    Config config;
    const Entry& cluster = merged.get("cluster", text_of(chosen, "cluster"));
    read_cluster(cluster, config);
    if (const auto user = text_of(chosen, "user"); !user.empty()) {
      read_user(merged.get("user", user), cluster, config);
    }
    if (auto space = text_of(chosen, "namespace"); !space.empty()) config.default_namespace = space;
    return config;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", join(names, ", "), error.what()));
  }
}

std::optional<Config> in_cluster_config(const fs::path& directory) {
  const std::string host = environment("KUBERNETES_SERVICE_HOST").value_or("");
  std::error_code ignored;
  if (host.empty() || !fs::exists(directory / "token", ignored)) return std::nullopt;
  Config config;
  config.server = fmt::format("https://{}:{}", contains(host, ":") ? '[' + host + ']' : host,
                              environment("KUBERNETES_SERVICE_PORT").value_or("443"));
  config.authority.file = directory / "ca.crt";
  config.token_file = directory / "token";
  config.proxy = "";  // a cluster-wide proxy is for the world outside
  if (const auto space = read_file(directory / "namespace", 4096)) {
    config.default_namespace = trim(*space);
  }
  return config;
}

Config load_config(const std::string& file, const std::string& context) {
  if (!file.empty()) return read_kubeconfig({file}, context);
  std::error_code ignored;
  if (const std::string list = environment("KUBECONFIG").value_or(""); !list.empty()) {
    std::vector<fs::path> files;
    for (const auto name : split(list, ':')) {
      if (fs::exists(name, ignored)) files.emplace_back(name);
    }
    if (files.empty()) throw InputError(fmt::format("KUBECONFIG={}: no such file", list));
    return read_kubeconfig(files, context);
  }
  if (const auto home = environment("HOME"); home && fs::exists(*home + "/.kube/config", ignored)) {
    return read_kubeconfig({*home + "/.kube/config"}, context);
  }
  if (auto config = in_cluster_config()) return *config;
  throw Unavailable(
      "no Kubernetes cluster is configured: set KUBECONFIG, or run in a pod that has a service "
      "account");
}

}  // namespace gpuyard::kube_api
