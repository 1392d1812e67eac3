#include "support/gpu/compiler.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "support/gpu/model.hpp"

namespace gpuyard::testing::gpu {

extern const std::string_view kernel_runtime;

namespace {

std::string run_compiler(std::vector<std::string> options, std::string_view input) {
  options.insert(options.begin(), {HOST_COMPILER, "-std=c++20", "-w", "-march=native"});
  options.emplace_back("-");
  const auto result = capture({.argv = options}, Deadline::after(Seconds(300)), input);
  if (!result.status.ok()) throw Error(result.err);
  return result.out;
}

/// Finds the kernels in preprocessed text, and gives each the entry points that the model calls.
std::string add_entry_points(std::string text) {
  constexpr std::string_view mark = "GPUYARD_KERNEL_MARK";
  std::string entries;
  for (auto at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
    text.erase(at, mark.size());
    const std::string head = text.substr(at, text.find('(', at) - at);
    entries += fmt::format(
        "extern \"C\" int describe_{0}(int* sizes) {{ return emulation::describe({0}, sizes); }}\n"
        "extern \"C\" void run_{0}(void* const* slots, unsigned groups, unsigned size) {{\n"
        "  emulation::run<{0}>({0}, slots, groups, size); }}\n",
        words(head).back());
  }
  return text + entries;
}

}  // namespace

bool Compilation::compile(int option_count, const char* const* options, bool reverse_threads) try {
  if (configured("compiler_fails", 0) != 0) throw Error("the compiler is broken");
  Header header{};
  for (int i = 0; i < option_count; ++i) {
    const auto option = split(options[i], '=');
    if (option[0] == "--gpu-architecture") option.back().copy(header.arch, sizeof(header.arch) - 1);
  }
  if (header.arch[0] == '\0') throw Error("no --gpu-architecture was given");

  const std::string expanded =
      run_compiler({"-E", "-P", fmt::format("-DREVERSE_THREADS={}", reverse_threads), "-xc++"},
                   std::string(kernel_runtime) + source);
  const UniqueFd library = memory_file();
  run_compiler({"-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o",
                fmt::format("/proc/{}/fd/{}", ::getpid(), library.get()), "-xc++-cpp-output"},
               add_entry_points(expanded));
  const std::string bytes = file_tail(library.get(), SIZE_MAX);
  header.library_bytes = bytes.size();
  code = std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + bytes;
  return true;
} catch (const Error& error) {
  log = error.what();
  return false;
}

}  // namespace gpuyard::testing::gpu
