#include "support/amdgpu/node.hpp"

#define FUSE_USE_VERSION 31
#include <fmt/format.h>
#include <fuse.h>
#include <fuse_lowlevel.h>
#include <sys/mount.h>

#include <algorithm>

#include "base/text.hpp"

namespace gpuyard::testing {
namespace {

constexpr const char* mount_point = "/run/amdgpu";

/// The mount is flat: "/3-gpu_metrics" is GPU 3's file of that name.
std::pair<std::size_t, std::string> parse_name(std::string_view path) {
  const auto dash = path.find('-');
  return {parse_integer<std::size_t>(path.substr(1, dash - 1)).value_or(0),
          std::string(path.substr(dash + 1))};
}

void serve(fuse_session* session) {
  fuse_buf request{};
  while (true) {
    const int size = fuse_session_receive_buf(session, &request);
    if (size == -EINTR) continue;
    if (size <= 0) break;
    fuse_session_process_buf(session, &request);
  }
  std::free(request.mem);
}

}  // namespace

struct FuseCalls {
  static AmdgpuNode& node() { return *static_cast<AmdgpuNode*>(fuse_get_context()->private_data); }

  static int getattr(const char* path, struct stat* status, fuse_file_info*) {
    *status = {};
    status->st_mode = std::string_view(path) == "/" ? S_IFDIR | 0755 : S_IFREG | 0644;
    status->st_nlink = 1;
    status->st_size = 4096;
    return 0;
  }

  static int truncate(const char*, off_t, fuse_file_info*) { return 0; }

  static int open(const char*, fuse_file_info* file) {
    file->direct_io = 1;
    return 0;
  }

  /// As in sysfs, a read from the start makes the file afresh.
  static int read(const char* path, char* buffer, std::size_t size, off_t offset, fuse_file_info*) {
    if (offset != 0) return 0;
    const auto [gpu, file] = parse_name(path);
    if (const int error = node().read_error(file)) return -error;
    return static_cast<int>(node().read(gpu, file).copy(buffer, size));
  }

  static int write(const char* path, const char* bytes, std::size_t size, off_t, fuse_file_info*) {
    const auto [gpu, file] = parse_name(path);
    const int error = node().write(gpu, file, {bytes, size}, fuse_get_context()->pid);
    return error > 0 ? -error : static_cast<int>(size);
  }
};

AmdgpuNode::AmdgpuNode(const std::vector<AmdFamily>& families)
    : drivers_(families.begin(), families.end()),
      samples_(families.size()),
      reads_(families.size()) {
  fuse_operations calls{};
  calls.getattr = FuseCalls::getattr;
  calls.truncate = FuseCalls::truncate;
  calls.open = FuseCalls::open;
  calls.read = FuseCalls::read;
  calls.write = FuseCalls::write;
  fuse_args options{};
  for (const char* option : {"amdgpu", "-oallow_other,default_permissions,attr_timeout=600"}) {
    fuse_opt_add_arg(&options, option);
  }
  fuse_ = fuse_new(&options, &calls, sizeof calls, this);
  fuse_opt_free_args(&options);
  std::filesystem::create_directory(mount_point);
  if (fuse_ == nullptr || fuse_mount(fuse_, mount_point) != 0) throw Error("cannot mount FUSE");
  for (int count = 0; count < 4; ++count) servers_.emplace_back(serve, fuse_get_session(fuse_));

  for (const AmdgpuDriver& driver : drivers_) {
    const std::size_t gpu = directories_.size();
    const std::string& directory = directories_.emplace_back(files_.add(driver.card()));
    files_.write(directory + "/hwmon/hwmon7/power1_cap", "750000000");
    for (const auto& file : driver.files()) {
      const std::string path = fmt::format("{}/{}", directory, file);
      files_.write(path, "");
      sandbox_.bind(fmt::format("{}/{}-{}", mount_point, gpu, file), files_.on_disk(path));
    }
  }
}

AmdgpuNode::~AmdgpuNode() {
  hang(std::nullopt);
  sandbox_.unmount_to(earlier_mounts_);
  ::umount2(mount_point, MNT_FORCE | MNT_DETACH);
  for (std::thread& server : servers_) server.join();
  fuse_unmount(fuse_);
  fuse_destroy(fuse_);
}

int AmdgpuNode::read_error(const std::string& file) {
  const std::scoped_lock lock(mutex_);
  return hooks_.before_read ? hooks_.before_read(file) : 0;
}

std::string AmdgpuNode::read(std::size_t gpu, const std::string& file) {
  std::unique_lock lock(mutex_);
  ++reads_.at(gpu);
  if (file == "gpu_metrics") released_.wait(lock, [&] { return hung_ != gpu; });
  if ((file == "gpu_metrics" || file == "gpu_busy_percent") && hooks_.before_sample) {
    hooks_.before_sample(gpu, samples_[gpu]++, drivers_[gpu]);
  }
  return drivers_[gpu].read(file);
}

int AmdgpuNode::write(std::size_t gpu, const std::string& file, const std::string& text,
                      pid_t writer) {
  const std::scoped_lock lock(mutex_);
  if (file == "reload") return reload_partitions(), 0;
  const Write event{writes_++, gpu, file, std::string(trim(text)), writer};
  int error = hooks_.before_write ? hooks_.before_write(event) : 0;
  if (error == 0) error = drivers_.at(gpu).write(file, text);
  if (error == 0 && file == "current_compute_partition") rebuild_kfd_topology();
  if (error == 0 && file == "current_memory_partition") {
    const std::string request = drivers_[gpu].partitions.requested_memory;
    for (AmdgpuDriver& driver : drivers_) driver.partitions.requested_memory = request;
  }
  if (hooks_.after_write) hooks_.after_write(event);
  return error;
}

void AmdgpuNode::reload_driver() {
  const std::scoped_lock lock(mutex_);
  reload_partitions();
}

void AmdgpuNode::reload_partitions() {
  for (AmdgpuDriver& driver : drivers_) driver.partitions.reload();
  rebuild_kfd_topology();
}

void AmdgpuNode::rebuild_kfd_topology() {
  SyntheticNode fresh;
  for (const AmdgpuDriver& driver : drivers_) fresh.add(driver.card());
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes";
  remove_all(files_.on_disk(nodes));
  copy(fresh.on_disk(nodes), files_.on_disk(nodes), std::filesystem::copy_options::recursive);
}

void AmdgpuNode::set_hooks(Hooks hooks) {
  const std::scoped_lock lock(mutex_);
  hooks_ = std::move(hooks);
  writes_ = 0;
  std::ranges::fill(samples_, 0);
}

void AmdgpuNode::edit(std::size_t gpu, const std::function<void(AmdgpuDriver&)>& change) {
  const std::scoped_lock lock(mutex_);
  change(drivers_.at(gpu));
}

void AmdgpuNode::administer(std::size_t gpu, const std::vector<std::string>& commands) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& text : commands) {
    const bool is_level = words(text).at(0).size() > 1;
    const char* file = is_level ? "power_dpm_force_performance_level" : "pp_od_clk_voltage";
    if (drivers_.at(gpu).write(file, text) != 0) throw Error("the model refuses " + text);
  }
}

void AmdgpuNode::hang(std::optional<std::size_t> gpu) {
  const std::scoped_lock lock(mutex_);
  hung_ = gpu;
  released_.notify_all();
}

std::vector<AmdgpuDriver::Settings> AmdgpuNode::settings() {
  const std::scoped_lock lock(mutex_);
  std::vector<AmdgpuDriver::Settings> all(drivers_.size());
  std::ranges::transform(drivers_, all.begin(), &AmdgpuDriver::settings);
  return all;
}

int AmdgpuNode::write_count() {
  const std::scoped_lock lock(mutex_);
  return writes_;
}

int AmdgpuNode::read_count(std::size_t gpu) {
  const std::scoped_lock lock(mutex_);
  return reads_.at(gpu);
}

std::string AmdgpuNode::address(std::size_t gpu) const {
  return std::filesystem::path(directories_.at(gpu)).filename();
}

std::vector<std::filesystem::path> AmdgpuNode::journal_files() const {
  std::vector<std::filesystem::path> found;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(state_directory(), missing)) {
    if (entry.path().extension() == ".json") found.push_back(entry.path());
  }
  return found;
}

void AmdgpuNode::go_live() {
  sandbox_.bind(files_.on_disk("/sys"), "/sys");
}

std::vector<std::string> AmdgpuNode::command(std::vector<std::string> arguments) const {
  arguments.insert(std::ranges::find(arguments, "--"), {"--root", files_.path()});
  arguments.insert(arguments.begin(), build_directory() / "bin/gpuyard");
  return arguments;
}

Outcome AmdgpuNode::gpuyard(std::vector<std::string> arguments, const Variables& variables) const {
  return run_program(command(std::move(arguments)), variables);
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = Deadline::after(Seconds(120));
  while (!condition()) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace gpuyard::testing
