#pragma once

#include <dlfcn.h>

#include <filesystem>

#include "support/cli.hpp"
#include "support/places.hpp"
#include "support/scratch.hpp"

namespace gpuyard::transfer::testing {

/// A UcxSpy makes this process load ucx_spy.cpp in place of UCX, which it must not have loaded yet.
/// It converts to false if that library was not built.
class UcxSpy {
 public:
  explicit UcxSpy(bool (*on_call)(const char* call))
      : library_(::dlopen(path().c_str(), RTLD_NOW)) {
    if (library_ != nullptr)
      *static_cast<decltype(&on_call)>(::dlsym(library_, "ucx_spy")) = on_call;
  }

  explicit operator bool() const { return library_ != nullptr; }

  /// A child needs these variables to get the real UCX.
  static Variables without() { return {{"GPUYARD_UCX_LIBRARY", std::nullopt}}; }

 private:
  static std::filesystem::path path() {
    return gpuyard::testing::double_directory("ucx_spy") / "libucx_spy.so";
  }

  void* library_;
  gpuyard::testing::ScopedVariable chosen_{"GPUYARD_UCX_LIBRARY", path()};
};

}  // namespace gpuyard::transfer::testing
