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
    {"backend", value, "auto", "auto, shm, cma, ipc, tcp, UCX, POSIX for files, or OBJ for S3"},
    {"op_type", value, "WRITE", "WRITE or READ"},
    {"initiator_seg_type", value, "DRAM", "DRAM or VRAM"},
    {"target_seg_type", value, "DRAM", "DRAM or VRAM"},
    {"device", own, "",
     "For VRAM: hip:0, cuda:1, a PCI address, or cpu (default: the GPUs in turn)"},
    {"device_list", own, "all", "Network devices, one for all ranks or one for each"},
    {"scheme", value, "pairwise", "pairwise, manytoone, onetomany or tp"},
    {"mode", value, "SG", "SG: a process for each device; MG: one for each side"},
    {"num_initiator_dev", value, "1", "Initiators"},
    {"num_target_dev", value, "1", "Targets"},
    {"total_buffer_size", value, "",
     "Memory for one side (default: up to 8GiB, as needed and free)"},
    {"start_block_size", value, "4KiB", "The first block size; each next one is twice as large"},
    {"max_block_size", value, "64MiB", "The largest block size"},
    {"start_batch_size", value, "1", "The first number of blocks in a request"},
    {"max_batch_size", value, "1", "The largest number of blocks in a request"},
    {"randomize_location_mode", value, "none", "none, blockaligned or bytealigned"},
    {"randomize_location_mode_seed", value, "0", "The seed for that"},
    {"num_iter", value, "1000", "Timed requests for each size, shared among the threads"},
    {"warmup_iter", value, "100", "Untimed requests before those"},
    {"large_blk_iter_ftr", value, "16", "Divides both counts for blocks above 1 MiB"},
    {"num_threads", value, "1", "Threads that post"},
    {"pipeline_depth", value, "1", "Requests that each thread keeps in flight"},
    {"check_consistency", on_off, "false", "Check every byte that arrives"},
    {"recreate_xfer", on_off, "false", "Make a new request for every iteration"},
    {"reregister_mem", on_off, "false", "Also register the initiator's memory every time"},
    {"prepared_xfer", on_off, "false", "Select from prepared lists by index"},
    {"use_hugepages", on_off, "false", "Take host memory from the reserved huge pages"},
    {"link_speed", own, "50", "GB/s of one pair's link, for the Network Util column"},
    {"filepath", own, ".", "The directory for the files of POSIX, which are removed afterwards"},
    {"filenames", own, "", "Files to use instead; WRITE and the check overwrite them"},
    {"num_files", value, "1", "Files to spread the work over"},
    {"storage_enable_direct", on_off, "false", "Use O_DIRECT"},
    {"posix_api_type", value, "URING", "URING; or AIO or POSIXAIO, which both mean threads"},
    {"obj_bucket_name", own, "", "The bucket for OBJ (default: AWS_DEFAULT_BUCKET)"},
    {"obj_endpoint_override", own, "", "The S3 server (default: AWS_ENDPOINT_URL, or AWS)"},
    {"obj_scheme", own, "https", "For an --obj_endpoint_override that names none"},
    {"obj_region", own, "", "Default: AWS_REGION, or the profile's"},
    {"obj_access_key", own, "", "Default: AWS_ACCESS_KEY_ID, or the profile's"},
    {"obj_secret_key", own, "",
     "Other users can see flags: prefer AWS_SECRET_ACCESS_KEY or --config-file"},
    {"obj_session_token", own, "",
     "Other users can see flags: prefer AWS_SESSION_TOKEN or --config-file"},
    {"obj_ca_bundle", own, "", "The authority that signed the server's certificate"},
    {"obj_use_virtual_addressing", on_off, "false", "Name the bucket in the host, not in the path"},
    {"etcd_endpoints", own, "", "Meet the other ranks through etcd (default: start them here)"},
    {"etcd_cacert", own, "", "The authority that signed etcd's certificate"},
    {"etcd_cert", own, "", "Our certificate for etcd"},
    {"etcd_key", own, "", "Its key"},
    {"benchmark_group", value, "default", "Keeps runs that share an etcd apart"},
    {"runtime_type", value, "ETCD", "ETCD, or ASIO to meet at a socket"},
    {"asio_address", own, "127.0.0.1", "The address of that socket"},
    {"asio_port", own, "12345", "Its port"},
    {"meeting_folder", own, ".", "A directory that all the ranks of srun or mpirun share"},
    {"timeout", own, "120", "Seconds to wait for the other ranks, and for a request"},
    {"config_file", own, "", "A file of `flag = value` lines; the command line wins"},
    {"worker_type", value, "nixl", "Only nixl"},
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
