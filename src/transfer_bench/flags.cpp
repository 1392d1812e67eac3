#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/file.hpp"
#include "base/text.hpp"
#include "transfer_bench/settings.hpp"

namespace gpuyard::transfer_bench {
namespace {

using enum FlagSpec::Kind;

constexpr auto specs = std::to_array<FlagSpec>({
    {"backend", value, "auto",
     "The transport: auto for the best that works, shm, cma, ipc, tcp, UCX, POSIX for files, or "
     "OBJ for S3"},
    {"op_type", value, "WRITE", "Whether the initiators WRITE or READ"},
    {"initiator_seg_type", value, "DRAM", "The initiators' memory: DRAM or VRAM"},
    {"target_seg_type", value, "DRAM", "The targets' memory: DRAM or VRAM"},
    {"device", own, "",
     "The device for VRAM: hip:0, cuda:1, a PCI address, or cpu (default: each GPU in turn)"},
    {"device_list", own, "all",
     "The network or RDMA devices: one for all ranks, or one for each rank"},
    {"scheme", value, "pairwise",
     "How initiators and targets are paired: pairwise, manytoone, onetomany or tp"},
    {"mode", value, "SG", "SG runs a process for each device, and MG a process for each side"},
    {"num_initiator_dev", value, "1", "The number of initiators"},
    {"num_target_dev", value, "1", "The number of targets"},
    {"total_buffer_size", value, "",
     "The memory of each side (default: what the run needs, up to 8GiB)"},
    {"start_block_size", value, "4KiB", "The first block size; each next one is twice as large"},
    {"max_block_size", value, "64MiB", "The largest block size"},
    {"start_batch_size", value, "1", "The first number of blocks in a request"},
    {"max_batch_size", value, "1", "The largest number of blocks in a request"},
    {"randomize_location_mode", value, "none",
     "Where the blocks lie: none for in order, or blockaligned or bytealigned for scattered"},
    {"randomize_location_mode_seed", value, "0", "The seed of the scattered locations"},
    {"num_iter", value, "1000",
     "The number of timed requests for each size, shared among the threads"},
    {"warmup_iter", value, "100", "The number of untimed requests before the timed ones"},
    {"large_blk_iter_ftr", value, "16",
     "Divide the numbers of requests by this for blocks above 1 MiB"},
    {"num_threads", value, "1", "The number of threads that post requests"},
    {"pipeline_depth", value, "1", "The number of requests that each thread keeps in flight"},
    {"check_consistency", on_off, "false",
     "Check every byte that arrives, and exit with 1 if one is wrong"},
    {"recreate_xfer", on_off, "false", "Make a new request for every iteration"},
    {"reregister_mem", on_off, "false",
     "Register the initiator's memory again for every iteration"},
    {"prepared_xfer", on_off, "false", "Select from prepared lists by index"},
    {"use_hugepages", on_off, "false", "Take host memory from the reserved huge pages"},
    {"link_speed", own, "50", "The speed of one pair's link in GB/s, for the Network Util column"},
    {"filepath", own, ".", "The directory for the files of POSIX, which are removed afterwards"},
    {"filenames", own, "",
     "Existing files for POSIX. WRITE and --check-consistency overwrite them"},
    {"num_files", value, "1", "The number of files that POSIX spreads the work over"},
    {"storage_enable_direct", on_off, "false", "Open the files with O_DIRECT"},
    {"posix_api_type", value, "URING",
     "How files are accessed: URING for io_uring, or AIO or POSIXAIO for threads"},
    {"obj_bucket_name", own, "", "The bucket for OBJ (default: AWS_DEFAULT_BUCKET)"},
    {"obj_endpoint_override", own, "", "The S3 server (default: AWS_ENDPOINT_URL, or AWS)"},
    {"obj_scheme", own, "https",
     "The scheme, http or https, for an S3 server that is given without one"},
    {"obj_region", own, "", "The bucket's region (default: AWS_REGION, or the AWS profile's)"},
    {"obj_access_key", own, "",
     "The S3 access key (default: AWS_ACCESS_KEY_ID, or the AWS profile's)"},
    {"obj_secret_key", own, "",
     "The S3 secret key. Other users can see flags, so prefer AWS_SECRET_ACCESS_KEY or "
     "--config-file"},
    {"obj_session_token", own, "",
     "The S3 session token. Other users can see flags, so prefer AWS_SESSION_TOKEN or "
     "--config-file"},
    {"obj_ca_bundle", own, "", "The file of the authority that signed the S3 server's certificate"},
    {"obj_use_virtual_addressing", on_off, "false", "Name the bucket in the host, not in the path"},
    {"etcd_endpoints", own, "", "Meet the other ranks through etcd (default: start them here)"},
    {"etcd_cacert", own, "", "The file of the authority that signed etcd's certificate"},
    {"etcd_cert", own, "", "The file of the client certificate for etcd"},
    {"etcd_key", own, "", "The file of that certificate's private key"},
    {"benchmark_group", value, "default", "A name that keeps apart the runs that share one etcd"},
    {"runtime_type", value, "ETCD",
     "Where ranks that were started separately meet: ETCD, or ASIO for a socket"},
    {"asio_address", own, "127.0.0.1", "The address at which rank 0 listens under ASIO"},
    {"asio_port", own, "12345", "The port at which rank 0 listens under ASIO"},
    {"meeting_folder", own, ".", "A directory that all the ranks of srun or mpirun share"},
    {"timeout", own, "120", "How many seconds to wait for the other ranks, and for a request"},
    {"config_file", own, "",
     "Read flags from a file of `flag = value` lines. The command line overrides them"},
    {"worker_type", value, "nixl", "nixlbench's worker, of which only nixl is supported"},
    {"enable_pt", ignored_on_off, "false", ""},
    {"enable_vmm", ignored_on_off, "false", ""},
    {"use_device_api", ignored_on_off, "false", ""},
    {"obj_accelerated_enable", ignored_on_off, "false", ""},
    {"obj_accelerated_type", ignored, "", ""},
    {"obj_crt_min_limit", ignored, "", ""},
    {"obj_req_checksum", ignored, "", ""},
    {"progress_threads", ignored, "", ""},
    {"posix_ios_pool_size", ignored, "", ""},
    {"posix_kernel_queue_size", ignored, "", ""},
});

/// A TOML value, without its quotes or its comment. Nothing where it is malformed.
std::optional<std::string_view> bare_value(std::string_view text) {
  if (!text.starts_with('"') && !text.starts_with('\''))
    return trim(text.substr(0, text.find('#')));
  const std::size_t end = text.find(text.front(), 1);
  if (end == std::string_view::npos) return std::nullopt;
  const auto rest = trim(text.substr(end + 1));
  if (!rest.empty() && !rest.starts_with('#')) return std::nullopt;
  return text.substr(1, end - 1);
}

}  // namespace

std::span<const FlagSpec> flag_specs() {
  return specs;
}

std::vector<std::string> from_gflags(const std::vector<std::string>& arguments) {
  std::vector<std::string> respelt;
  for (const std::string& argument : arguments) {
    const std::size_t start = std::min(argument.find_first_not_of('-'), argument.size());
    const std::size_t equals = std::min(argument.find('='), argument.size());
    std::string name = argument.substr(start, equals - start);
    std::ranges::replace(name, '-', '_');
    const auto is_switch = [](const FlagSpec& spec) {
      return spec.kind == on_off || spec.kind == ignored_on_off;
    };
    const auto* spec = std::ranges::find_if(specs, [&](const FlagSpec& one) {
      return name == one.name || (is_switch(one) && name == std::string("no") + one.name);
    });
    if (start == 0 || start > 2 || spec == specs.end()) {
      respelt.push_back(argument);
      continue;
    }
    std::string flag = "--" + name + argument.substr(equals);
    if (is_switch(*spec)) {
      const std::string on = std::string("--") + spec->name;
      const std::string off = std::string("--no") + spec->name;
      for (const char* word : {"=true", "=t", "=yes", "=y", "=1"}) {
        if (to_lower(flag) == on + word) flag = on;
      }
      for (const char* word : {"=false", "=f", "=no", "=n", "=0"}) {
        if (to_lower(flag) == on + word) flag = off;
      }
      std::erase(respelt, on);
      std::erase(respelt, off);
    }
    respelt.push_back(flag);
  }
  return respelt;
}

Flags with_config_file(Flags flags) {
  const auto path = flags.extract("config_file");
  if (!path) return flags;
  const std::string text = read_user_text(path.mapped(), 1U << 20U);
  Flags stored;
  int number = 0;
  for (std::string_view line : lines(text)) {
    ++number;
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    const auto refusal = [&](const std::string& why) {
      return InputError(fmt::format("{}:{}: {}", path.mapped(), number, why));
    };
    const std::size_t equals = line.find('=');
    const auto setting =
        equals == std::string_view::npos ? std::nullopt : bare_value(trim(line.substr(equals + 1)));
    if (!setting) throw refusal(fmt::format("expected `flag = value`, found '{}'", line));
    std::string name = to_lower(trim(line.substr(0, equals)));
    std::ranges::replace(name, '-', '_');
    if (name == "config_file" ||
        std::ranges::none_of(specs, [&](const FlagSpec& spec) { return spec.name == name; })) {
      throw refusal(fmt::format("'{}' is not a flag of `gpuyard transfer bench`", name));
    }
    if (!stored.emplace(name, *setting).second) throw refusal(name + " is set twice");
  }
  flags.merge(stored);
  return flags;
}

}  // namespace gpuyard::transfer_bench
