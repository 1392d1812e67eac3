#pragma once

/// The pages about Kubernetes show commands that need a cluster, which docs_test does not have.
/// They stand in `text` blocks, and the tests that have a cluster compare their output with this
/// file's function.

#include <gtest/gtest.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "support/places.hpp"

namespace gpuyard::testing {

/// Returns the words of a command's output, without the ages and dated paths that differ each time.
inline std::vector<std::string_view> lasting_words(std::string_view text) {
  auto all = words(text);
  std::erase_if(all, [](std::string_view word) {
    return contains(word, "/20") ||
           (word.ends_with('s') && word.find_first_not_of("0123456789ms") == std::string::npos);
  });
  return all;
}

/// Expects that a page of docs/ shows `printed` below "$ `command`", where it shows that command
/// for the time that `occurrence` counts from 0. With GPUYARD_UPDATE_DOCS=1 it writes the output
/// there.
inline void expect_shown(const std::string& page, const std::string& command,
                         std::string_view printed, int occurrence = 0) {
  const auto file = source_directory() / "docs" / page;
  std::string text = read_user_text(file, 1U << 20U);
  const std::string prompt = "\n$ " + command + '\n';
  std::size_t start = 0;
  for (int seen = 0; seen <= occurrence; ++seen) {
    start = text.find(prompt, start);
    ASSERT_NE(start, std::string::npos) << page << " does not show " << command;
    start += prompt.size() - 1;
  }
  const std::size_t size = std::min(text.find("\n$ ", start), text.find("\n```", start)) - start;
  if (lasting_words(std::string_view(text).substr(start, size)) == lasting_words(printed)) return;
  if (!environment_flag("GPUYARD_UPDATE_DOCS")) {
    ADD_FAILURE() << page << " must show, for " << command << ":\n" << printed;
    return;
  }
  std::string output;
  for (const auto line : lines(trim(printed))) {
    output.append("\n").append(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  replace_file(file, text.replace(start, size, output));
}

}  // namespace gpuyard::testing
