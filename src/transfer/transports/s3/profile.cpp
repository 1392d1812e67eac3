#include "transfer/transports/s3/profile.hpp"

#include <fmt/format.h>

#include <map>

#include "base/environment.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace gpuyard::transfer::detail {
namespace {

using ProfileValues = std::map<std::string, std::string>;

/// The first of them that is set.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    std::string value(trim(environment(name).value_or("")));
    if (!value.empty()) return value;
  }
  return "";
}

std::filesystem::path aws_file(const char* name_variable, const char* usual_name) {
  std::string path = variable({name_variable});
  if (path.empty()) path = fmt::format("~/.aws/{}", usual_name);
  if (!path.starts_with("~/")) return path;
  const std::string home = variable({"HOME"});
  return home.empty() ? "" : home + path.substr(1);
}

/// The settings of one profile in a file, or nothing where it has no such section.
std::optional<ProfileValues> read_profile(const std::filesystem::path& path,
                                          std::string_view profile) {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) return std::nullopt;
  const std::string text = read_user_text(path, 1U << 20U);
  std::optional<ProfileValues> settings;
  bool within = false;
  int number = 0;
  for (std::string_view line : lines(text)) {
    ++number;
    line = trim(line);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const std::size_t mark = line.find(line.starts_with('[') ? ']' : '=');
    if (mark == std::string_view::npos) {
      // The line is not quoted, since it may hold a secret.
      throw InputError(
          fmt::format("{}:{}: expected `[profile]` or `name = value`", path.native(), number));
    }
    if (line.starts_with('[')) {
      std::string_view section = trim(line.substr(1, mark - 1));
      if (section.starts_with("profile ")) section = trim(section.substr(section.find(' ')));
      within = section == profile;
      if (within && !settings) settings.emplace();
    } else if (within) {
      (*settings)[to_lower(trim(line.substr(0, mark)))] = trim(line.substr(mark + 1));
    }
  }
  return settings;
}

ProfileValues read_profile_files(const std::string& named) {
  const std::string profile = named.empty() ? "default" : named;
  const auto credentials_file = aws_file("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  const auto config_file = aws_file("AWS_CONFIG_FILE", "config");
  const auto credentials = read_profile(credentials_file, profile);
  const auto config = read_profile(config_file, profile);
  if (!named.empty() && !credentials && !config) {
    throw InputError(fmt::format("the AWS profile '{}' is in neither {} nor {}", named,
                                 credentials_file.native(), config_file.native()));
  }
  ProfileValues settings = credentials.value_or(ProfileValues{});
  settings.merge(config.value_or(ProfileValues{}));
  return settings;
}

void fill(std::string& setting, const std::string& value) {
  if (setting.empty()) setting = value;
}

}  // namespace

S3Options with_aws_environment(S3Options options) {
  const auto take_keys = [&](const std::string& key, const std::string& secret,
                             const std::string& token) {
    if (!options.access_key.empty() || !options.secret_key.empty()) return;
    options.access_key = key;
    options.secret_key = secret;
    options.session_token = token;
  };
  // As in AWS's tools, a profile that the caller names goes before the variables' keys.
  if (options.profile.empty()) {
    take_keys(variable({"AWS_ACCESS_KEY_ID"}), variable({"AWS_SECRET_ACCESS_KEY"}),
              variable({"AWS_SESSION_TOKEN"}));
  }
  fill(options.profile, variable({"AWS_PROFILE"}));
  fill(options.bucket, variable({"AWS_DEFAULT_BUCKET"}));
  fill(options.endpoint,
       variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_OVERRIDE"}));
  fill(options.region, variable({"AWS_REGION", "AWS_DEFAULT_REGION"}));
  fill(options.ca_file, variable({"AWS_CA_BUNDLE"}));

  ProfileValues profile = read_profile_files(options.profile);
  take_keys(profile["aws_access_key_id"], profile["aws_secret_access_key"],
            profile["aws_session_token"]);
  fill(options.endpoint, profile["endpoint_url"]);
  fill(options.region, profile["region"]);
  fill(options.region, "us-east-1");
  fill(options.ca_file, profile["ca_bundle"]);
  if (options.access_key.empty() != options.secret_key.empty()) {
    throw InputError(options.access_key.empty()
                         ? "the AWS secret key comes without its access key"
                         : "the AWS access key comes without its secret key");
  }
  return options;
}

std::optional<WebIdentity> find_web_identity(const S3Options& given) {
  // AWS's tools take, in this order: keys in the variables, a role, and keys in the profile.
  const bool reads_variables = given.profile.empty();
  if (!given.access_key.empty() || (reads_variables && !variable({"AWS_ACCESS_KEY_ID"}).empty())) {
    return std::nullopt;
  }
  const S3Options settled = with_aws_environment(given);
  ProfileValues profile = read_profile_files(settled.profile);
  WebIdentity identity;
  if (reads_variables) {
    identity = {variable({"AWS_ROLE_ARN"}), variable({"AWS_WEB_IDENTITY_TOKEN_FILE"}),
                variable({"AWS_ROLE_SESSION_NAME"})};
  }
  fill(identity.role_arn, profile["role_arn"]);
  fill(identity.token_file, profile["web_identity_token_file"]);
  fill(identity.session_name, profile["role_session_name"]);
  fill(identity.session_name, "gpuyard");
  if (identity.token_file.empty()) return std::nullopt;
  if (identity.role_arn.empty()) {
    throw InputError("AWS_WEB_IDENTITY_TOKEN_FILE comes without AWS_ROLE_ARN");
  }
  fill(identity.endpoint, variable({"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"}));
  fill(identity.endpoint, profile["endpoint_url"]);
  fill(identity.endpoint, fmt::format("sts.{}.amazonaws.com{}", settled.region,
                                      settled.region.starts_with("cn-") ? ".cn" : ""));
  if (!contains(identity.endpoint, "://")) identity.endpoint.insert(0, "https://");
  if (!identity.endpoint.starts_with("http://") && !identity.endpoint.starts_with("https://")) {
    throw InputError(fmt::format("the STS endpoint '{}' must be http[s]://HOST[:PORT]",
                                 printable(identity.endpoint)));
  }
  return identity;
}

}  // namespace gpuyard::transfer::detail
