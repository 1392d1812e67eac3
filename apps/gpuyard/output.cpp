#include "output.hpp"

#include <unistd.h>

#include <cstdio>

#include "base/file.hpp"
#include "base/text.hpp"
#include "status_line.hpp"

namespace gpuyard::cli {
namespace {

void say(const char* prefix, std::string_view message) {
  const auto paused = StatusLine::pause();
  std::fprintf(stderr, "%s%s\n", prefix, printable_lines(message).c_str());
}

}  // namespace

void Output::result(const Json& document, std::string_view text) const {
  const auto paused = StatusLine::pause();
  write_all(STDOUT_FILENO, json_ ? document.pretty() : printable_lines(text), "standard output");
}

void Output::progress(std::string_view message) {
  say("", message);
}

void Output::warning(std::string_view message) {
  say("gpuyard: warning: ", message);
}

void Output::error(std::string_view message) {
  say("gpuyard: ", message);
}

}  // namespace gpuyard::cli
