#include "kube/api/kinds.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "gpuyard/error.hpp"
#include "http/url.hpp"

namespace gpuyard::kube_api {
namespace {

std::string segment(std::string_view name) {
  if (name == "." || name == "..")
    throw InputError(fmt::format("\"{}\" is not a valid name", name));
  return '/' + http::url_encode(name);
}

}  // namespace

std::string Ref::path() const {
  std::string path = contains(kind.api_version, "/") ? "/apis/" : "/api/";
  path += kind.api_version;
  if (!space.empty()) path += "/namespaces" + segment(space);
  path += segment(kind.plural);
  if (!name.empty()) path += segment(name);
  if (!subresource.empty()) path += segment(subresource);
  return path;
}

std::string Ref::describe() const {
  if (name.empty()) return fmt::format("{}{}{}", kind.plural, space.empty() ? "" : " in ", space);
  return fmt::format("{}{}{} {}{}{}", subresource, subresource.empty() ? "" : " of ", kind.name,
                     space, space.empty() ? "" : "/", name);
}

}  // namespace gpuyard::kube_api
