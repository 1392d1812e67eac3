#include "support/gpu/model.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "base/environment.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "support/gpu/compiler.hpp"

namespace gpuyard::testing::gpu {
namespace {

constexpr double seconds_per_thread = 1e-8;

double copy_seconds(std::size_t bytes) {
  return static_cast<double>(bytes) / 20e9;
}

Gpu read_gpu(const Json& json, const std::string& usual_arch) {
  const auto get = [&]<class T>(const char* key, const T& otherwise) {
    return json.get<std::optional<T>>(key).value_or(std::move(otherwise));
  };
  const std::string arch = get("arch", std::string());
  return {.name = json.get<std::string>("name"),
          .pci = json.get<std::string>("pci"),
          .memory_bytes = json.get<std::size_t>("memory_bytes"),
          .speed = json.get<double>("speed"),
          .fault = json.get<std::string>("fault"),
          .fault_in = json.get<std::string>("fault_in"),
          .arch = arch.empty() ? usual_arch : arch,
          .uuid = get("uuid", std::string()),
          .compute_units = get("compute_units", 1),
          .faulty_unit = get("faulty_unit", 0),
          .clock_mhz = get("clock_mhz", 0),
          .memory_clock_mhz = get("memory_clock_mhz", 0),
          .memory_bus_bits = get("memory_bus_bits", 0),
          .integrated = get("integrated", false),
          .exclusive = get("exclusive", false),
          .reaches_peers = get("reaches_peers", true),
          .taken_bytes = get("taken_bytes", std::size_t{0})};
}

void crash() {
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
}

}  // namespace

int configured(const char* name, int otherwise) {
  const Json setup = Json::parse(environment("GPUYARD_GPU_DOUBLES").value_or("{}"), "the set-up");
  return setup.get<std::optional<int>>(name).value_or(otherwise);
}

Model::Model(std::string api, std::string arch, std::vector<const char*> visibility_variables)
    : api_(std::move(api)),
      arch_(std::move(arch)),
      visibility_variables_(std::move(visibility_variables)) {}

void Model::start() {
  if (!std::exchange(started_, true)) {
    const Json setup = Json::parse(environment("GPUYARD_GPU_DOUBLES").value_or("{}"), "the set-up");
    driver_version_ = setup.get<std::optional<int>>("cuda_version").value_or(driver_version_);
    for (const Json& gpu : setup[api_].items()) {
      gpus_.push_back(read_gpu(gpu, arch_));
      if (gpus_.back().fault_in != "start") continue;
      if (gpus_.back().fault == "crash") crash();
      while (true) ::pause();
    }
    for (const char* variable : visibility_variables_) {
      if (const auto setting = environment(variable)) apply_visibility(*setting);
    }
    // As under CUDA 11 and 12, a process sees the first MIG instance, and nothing beside it.
    const auto instance =
        std::ranges::find_if(gpus_, [](const Gpu& gpu) { return gpu.uuid.starts_with("MIG-"); });
    if (instance != gpus_.end()) gpus_ = {Gpu(*instance)};
  }
  require(!gpus_.empty(), Code::no_device);
}

void Model::apply_visibility(const std::string& setting) {
  const auto all = std::exchange(gpus_, {});
  for (const auto entry : split(setting, ',')) {
    const auto named = entry.empty() ? all.end() : std::ranges::find(all, entry, &Gpu::uuid);
    const std::size_t index =
        parse_integer<std::size_t>(entry).value_or(static_cast<std::size_t>(named - all.begin()));
    if (index >= all.size()) break;
    gpus_.push_back(all[index]);
  }
}

void Model::claim(int index) {
  if (!gpu(index).exclusive || claims_.contains(index)) return;
  // The lock is on a file of the test's own, and lasts until the process has ended.
  const auto path =
      fmt::format("{}/{}", environment("GPUYARD_GPU_LOCKS").value_or("/tmp"), gpu(index).pci);
  UniqueFd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  require(::flock(file.get(), LOCK_EX | LOCK_NB) == 0, Code::device_unavailable);
  claims_[index] = std::move(file);
}

int Model::count() const {
  require(started_, Code::not_initialized);
  return static_cast<int>(gpus_.size());
}

Gpu& Model::gpu(int index) {
  require(index >= 0 && index < count(), Code::invalid_device);
  return gpus_[static_cast<std::size_t>(index)];
}

void Model::enable_peer(int current, int peer) {
  require(peer != current && peer < count(), Code::invalid_device);
  require(gpu(current).peers.insert(peer).second, Code::peer_already_enabled);
}

Stream* Model::make_stream(int current) {
  auto stream = std::make_shared<Stream>(Stream{.gpu = current});
  return (streams_[stream.get()] = stream).get();
}

const std::shared_ptr<Stream>& Model::stream_of(int current, Stream* stream) {
  const auto found = streams_.find(stream);
  require(found != streams_.end() && stream->gpu == current, Code::invalid_handle);
  return found->second;
}

void Model::destroy_stream(int current, Stream* stream) {
  advance(*stream_of(current, stream), SIZE_MAX);
  streams_.erase(stream);
}

void Model::upload(int current, void* to, const void* from, std::size_t bytes, Stream* stream) {
  ++copy_calls_;
  char* target = backing(current, to, bytes);
  stream_of(current, stream)->pending.push_back({"upload", copy_seconds(bytes), [=] {
                                                   return static_cast<char*>(
                                                              std::memcpy(target, from, bytes)) +
                                                          bytes / 2;
                                                 }});
}

void Model::download(int current, void* to, const void* from, std::size_t bytes, Stream* stream) {
  ++copy_calls_;
  const char* source = backing(current, from, bytes);
  stream_of(current, stream)->pending.push_back({"download", copy_seconds(bytes), [=] {
                                                   return static_cast<char*>(
                                                              std::memcpy(to, source, bytes)) +
                                                          bytes / 2;
                                                 }});
}

void Model::copy(int current, void* to, int to_gpu, const void* from, int from_gpu,
                 std::size_t bytes, Stream* stream) {
  ++copy_calls_;
  if (to_gpu == current && from_gpu == current) {
    to_gpu = reached_owner(current, to, bytes);
    from_gpu = reached_owner(current, from, bytes);
  }
  char* target = backing(to_gpu, to, bytes);
  const char* source = backing(from_gpu, from, bytes);
  const bool staged = to_gpu != from_gpu && !gpu(from_gpu).peers.contains(to_gpu);
  stream_of(current, stream)
      ->pending.push_back(
          {to_gpu == from_gpu ? "copy" : "peer copy", copy_seconds(bytes) * (staged ? 4 : 1),
           [=] { return static_cast<char*>(std::memmove(target, source, bytes)) + bytes / 2; }});
}

// The drivers promise no order within a batch, so this one runs backwards.
void Model::copy_batch(int current, void* const* to, void* const* from, const std::size_t* bytes,
                       std::size_t count, Stream* stream) {
  ++copy_calls_;
  require(count > 0, Code::invalid_value);
  const auto on_host = [&](void* address, std::size_t size) {
    require(size > 0, Code::invalid_value);
    return is_pinned(address, size) ? static_cast<char*>(address) : host_address(address, size);
  };
  while (count-- > 0) {
    const std::size_t size = bytes[count];
    char* target = on_host(to[count], size);
    const char* source = on_host(from[count], size);
    const char* name = target == to[count] ? "download" : source == from[count] ? "upload" : "copy";
    stream_of(current, stream)->pending.push_back({name, copy_seconds(size), [=] {
                                                     return static_cast<char*>(
                                                                std::memcpy(target, source, size)) +
                                                            size / 2;
                                                   }});
  }
}

void Model::fill(int current, void* to, int byte, std::size_t bytes, Stream* stream) {
  char* target = backing(current, to, bytes);
  stream_of(current, stream)->pending.push_back({"fill", copy_seconds(bytes), [=] {
                                                   return static_cast<char*>(
                                                              std::memset(target, byte, bytes)) +
                                                          bytes / 2;
                                                 }});
}

void Model::launch(int current, const Function& function, unsigned groups, unsigned group_size,
                   void** arguments, Stream* stream) {
  require(function.gpu == current, Code::invalid_handle);
  require(groups > 0 && group_size > 0 && group_size <= 1024, Code::invalid_value);
  std::vector<void*> slots(function.sizes.size());
  char* first_buffer = nullptr;
  bool has_table = false;  // a kernel may find addresses of the device in pinned memory
  ++launches_;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const auto size = static_cast<std::size_t>(function.sizes[i]);
    std::memcpy(static_cast<void*>(&slots[i]), arguments[i], size == 0 ? sizeof(void*) : size);
    if (size != 0 || slots[i] == nullptr) continue;
    if (is_pinned(slots[i], 1)) {
      has_table = true;
    } else {
      slots[i] = backing(current, slots[i], 0);
    }
    if (first_buffer == nullptr) first_buffer = static_cast<char*>(slots[i]);
  }
  const Gpu& owner = gpu(current);
  const auto unit_with = [&](std::string_view fault) {
    return owner.fault == fault && owner.fault_in == function.name ? owner.faulty_unit : -1;
  };
  const std::array units{owner.compute_units, unit_with("wrong unit"), unit_with("idle unit")};
  stream_of(current, stream)
      ->pending.push_back({function.name, seconds_per_thread * groups * group_size, [=, this] {
                             function.set_units(units[0], units[1], units[2]);
                             if (has_table) expose(current, true);
                             function.run(slots.data(), groups, group_size);
                             if (has_table) expose(current, false);
                             return first_buffer;
                           }});
}

void Model::enqueue(Stream* stream, Stream::Step step) {
  require(streams_.contains(stream), Code::invalid_handle);
  stream->pending.push_back(std::move(step));
}

void Model::record(int current, Event& event, Stream* stream) {
  require(event.gpu == current, Code::invalid_handle);
  const auto time = std::make_shared<double>();
  stream_of(current, stream)->pending.push_back({"event", 0, [=]() -> char* {
                                                   *time = stream->clock;
                                                   return nullptr;
                                                 }});
  event = {current, streams_[stream], stream->steps_done + stream->pending.size(), time};
}

bool Model::advance(Stream& stream, std::size_t position) {
  const Gpu& owner = gpu(stream.gpu);
  while (stream.steps_done < position && !stream.pending.empty()) {
    const Stream::Step& step = stream.pending.front();
    const std::string_view fault = step.name == owner.fault_in ? owner.fault : std::string_view();
    if (fault == "hang") return false;
    if (fault == "crash") crash();
    require(fault != "fail", Code::illegal_address);
    if (fault != "skip") {
      char* written = step.run();
      if (fault == "flip") *written ^= 4;
    }
    stream.clock += step.seconds / owner.speed * (fault == "slow" ? 10 : 1);
    stream.pending.pop_front();
    ++stream.steps_done;
  }
  return true;
}

void Model::query(Event& event) {
  if (!event.stream || event.stream->steps_done >= event.position) return;
  require(std::exchange(event.asked, true) && advance(*event.stream, event.position),
          Code::not_ready);
}

void Model::synchronize(int current) {
  for (const auto& [handle, stream] : streams_) {
    while (stream->gpu == current && !advance(*stream, SIZE_MAX)) ::pause();
  }
}

void Model::synchronize(int current, Stream* stream) {
  while (!advance(*stream_of(current, stream), SIZE_MAX)) ::pause();
}

float Model::milliseconds(const Event& start, const Event& end) {
  require(start.stream && end.stream && start.gpu == end.gpu, Code::invalid_handle);
  for (const Event* event : {&start, &end}) {
    require(event->stream->steps_done >= event->position, Code::not_ready);
  }
  return static_cast<float>((*end.time - *start.time) * 1e3);
}

Module* Model::load(int current, const void* image) {
  Compilation::Header header{};
  std::memcpy(&header, image, sizeof(header));
  require(gpu(current).arch == header.arch, Code::no_binary_for_gpu);
  // The descriptor stays open: the loader takes a path that it has seen for the same library.
  const int file =
      memory_file({static_cast<const char*>(image) + sizeof(header), header.library_bytes})
          .release();
  void* library = ::dlopen(fmt::format("/proc/self/fd/{}", file).c_str(), RTLD_NOW);
  require(library != nullptr, Code::invalid_value);
  return new Module{current, library};
}

Function* Model::find(Module& module, const char* name) {
  const auto symbol = [&](const char* prefix) {
    void* address = ::dlsym(module.library, fmt::format("{}_{}", prefix, name).c_str());
    require(address != nullptr, Code::not_found);
    return address;
  };
  std::vector<int> sizes(64);
  const int count = reinterpret_cast<int (*)(int*)>(symbol("describe"))(sizes.data());
  sizes.resize(static_cast<std::size_t>(count));
  module.functions.push_back(
      {module.gpu, name, sizes, reinterpret_cast<decltype(Function::run)>(symbol("run")),
       reinterpret_cast<decltype(Function::set_units)>(::dlsym(module.library, "set_units"))});
  return &module.functions.back();
}

}  // namespace gpuyard::testing::gpu
