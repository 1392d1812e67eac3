#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "support/amdgpu/driver.hpp"
#include "support/amdgpu/sandbox.hpp"
#include "support/cli.hpp"

struct fuse;

namespace gpuyard::testing {

/// A synthetic node whose GPUs' power files are served through FUSE by an AmdgpuDriver each. It
/// lives in a Sandbox, with its state directory in memory.
class AmdgpuNode {
 public:
  struct Write {
    int number;  ///< among all writes to the node, from 0
    std::size_t gpu;
    std::string file;
    std::string text;
    pid_t writer;
  };

  /// Hooks run with the node locked, and must not call it.
  struct Hooks {
    std::function<int(const Write&)>
        before_write;  ///< returns 0, or an errno in place of the write
    std::function<void(const Write&)> after_write;
    /// Before the nth read of a GPU's activity, which a sampler reads once for each sample.
    std::function<void(std::size_t gpu, int n, AmdgpuDriver&)> before_sample;
    /// This returns 0, or an errno in place of the contents.
    std::function<int(const std::string& file)> before_read;
  };

  static constexpr int swallowed = -1;  ///< from before_write: report success, and do nothing

  explicit AmdgpuNode(const std::vector<AmdFamily>& families);
  AmdgpuNode(const AmdgpuNode&) = delete;
  AmdgpuNode& operator=(const AmdgpuNode&) = delete;
  ~AmdgpuNode();

  /// Also starts the counts of writes and samples anew.
  void set_hooks(Hooks hooks);
  void edit(std::size_t gpu, const std::function<void(AmdgpuDriver&)>& change);

  /// As an administrator would: each is a level, or a command for pp_od_clk_voltage.
  void administer(std::size_t gpu, const std::vector<std::string>& commands);

  /// Does what removing and loading the module does to the partition modes. Any write to the file
  /// `reload_switch` does the same, for a stand-in of modprobe.
  void reload_driver();
  static constexpr const char* reload_switch = "/run/amdgpu/0-reload";

  /// Reads of its gpu_metrics block until this is undone.
  void hang(std::optional<std::size_t> gpu);

  [[nodiscard]] std::vector<AmdgpuDriver::Settings> settings();
  [[nodiscard]] int write_count();
  [[nodiscard]] int read_count(std::size_t gpu);
  [[nodiscard]] std::string address(std::size_t gpu) const;
  [[nodiscard]] const std::string& device_directory(std::size_t gpu) const {
    return directories_.at(gpu);
  }

  [[nodiscard]] SyntheticNode& files() { return files_; }
  [[nodiscard]] Sandbox& sandbox() { return sandbox_; }
  [[nodiscard]] std::filesystem::path state_directory() const { return "/run/state"; }
  [[nodiscard]] std::vector<std::filesystem::path> journal_files() const;

  /// Puts the node's /sys in the host's place, so that its GPUs are the sandbox's live ones.
  void go_live();

  /// gpuyard's command line, with --root before the "--" or at the end.
  [[nodiscard]] std::vector<std::string> command(std::vector<std::string> arguments) const;
  [[nodiscard]] Outcome gpuyard(std::vector<std::string> arguments,
                                const Variables& variables = {}) const;

 private:
  friend struct FuseCalls;

  void reload_partitions();
  void rebuild_kfd_topology();
  int read_error(const std::string& file);
  std::string read(std::size_t gpu, const std::string& file);
  int write(std::size_t gpu, const std::string& file, const std::string& text, pid_t writer);

  Sandbox sandbox_;
  SyntheticNode files_;
  ScopedVariable state_variable_{"GPUYARD_STATE_DIR", state_directory()};
  std::vector<std::string> directories_;
  std::size_t earlier_mounts_ = sandbox_.mount_count();
  fuse* fuse_ = nullptr;
  std::vector<std::thread> servers_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<AmdgpuDriver> drivers_;
  Hooks hooks_;
  std::optional<std::size_t> hung_;
  int writes_ = 0;
  std::vector<int> samples_;
  std::vector<int> reads_;
};

/// Waits, generously, until `condition` holds.
bool eventually(const std::function<bool()>& condition);

}  // namespace gpuyard::testing
