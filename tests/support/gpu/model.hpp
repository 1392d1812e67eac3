#pragma once

// GPUs as the CUDA and HIP doubles share them. gpu_doubles.hpp says how a test sets them up.
//
// The model is stricter than a driver. Queued work runs only when an event after it has been asked
// about twice, so code that forgets to wait reads stale data. Device addresses fault on the host.
// A stream, event or kernel works only while its own device is current. Time is simulated, so that
// every speed is the same in every run.

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/file.hpp"

namespace gpuyard::testing::gpu {

/// Thrown inside the model. The two vendors use the same numbers.
enum class Code {
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  device_unavailable = 46,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  unsupported_ptx_version = 222,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  peer_already_enabled = 704,
  not_supported = 801,
};

inline void require(bool condition, Code otherwise) {
  if (!condition) throw otherwise;
}

struct Gpu {
  std::string name;
  std::string pci;
  std::size_t memory_bytes = 0;
  double speed = 1;
  std::string fault;
  std::string fault_in;
  std::string arch;
  std::string uuid;  ///< A MIG instance's starts with "MIG-".
  int compute_units = 1;
  int faulty_unit = 0;
  int clock_mhz = 0;
  int memory_clock_mhz = 0;
  int memory_bus_bits = 0;
  bool integrated = false;
  bool exclusive = false;
  bool reaches_peers = true;
  std::size_t taken_bytes = 0;  ///< Another process holds this much.

  std::size_t used_bytes = 0;
  std::set<int> peers;

  [[nodiscard]] std::size_t free_bytes() const { return memory_bytes - taken_bytes - used_bytes; }
};

struct Allocation;

/// A Chunk is physical memory from cuMemCreate or hipMemCreate.
struct Chunk {
  UniqueFd file;
  std::size_t bytes;
  int handle_types;
  int references = 1;  ///< Mappings do not count here.
};

struct Stream {
  struct Step {
    std::string name;
    double seconds;
    /// Does the work, and returns a byte that it wrote, for a fault to flip.
    std::function<char*()> run;
  };

  int gpu;
  std::deque<Step> pending;
  std::size_t steps_done = 0;
  double clock = 0;
};

struct Event {
  int gpu;
  std::shared_ptr<Stream> stream;
  std::size_t position = 0;
  std::shared_ptr<double> time;
  bool asked = false;
};

struct Function {
  int gpu;
  std::string name;
  std::vector<int> sizes;
  void (*run)(void* const* slots, unsigned groups, unsigned group_size);
  void (*set_units)(int count, int wrong_unit, int idle_unit);
};

struct Module {
  int gpu;
  void* library;
  std::deque<Function> functions;
};

/// Returns a number of the set-up, such as "cuda_version", even before the driver has started.
int configured(const char* name, int otherwise);

class Model {
 public:
  Model(std::string api, std::string arch, std::vector<const char*> visibility_variables);

  /// Runs one API call, and returns its status.
  template <class Call>
  int call(Call body) {
    const std::scoped_lock lock(mutex_);
    try {
      body();
      return 0;
    } catch (Code code) {
      return static_cast<int>(code);
    }
  }

  void start();
  [[nodiscard]] int count() const;
  Gpu& gpu(int index);
  /// In exclusive-process mode, this fails while another process holds the GPU.
  void claim(int index);
  [[nodiscard]] int driver_version() const { return driver_version_; }
  void enable_peer(int current, int peer);

  void* allocate(int current, std::size_t bytes);
  void release(void* address, bool imported);
  void address_range(const void* address, void** base, std::size_t* bytes);
  void export_handle(void* base, char* handle);
  void* open_handle(int current, const char* handle);

  int owner_of(const void* address);
  void* allocate_pinned(std::size_t bytes);
  void release_pinned(void* address);

  Chunk* create_chunk(std::size_t bytes, int handle_types);
  /// Returns the chunk that is mapped at `address`, or null for other device memory.
  Chunk* chunk_at(const void* address);
  void release_chunk(Chunk* chunk);
  /// `shareable` is an int for a file descriptor, and 64 bytes for a fabric handle.
  void export_chunk(Chunk* chunk, int handle_type, void* shareable);
  Chunk* import_chunk(int fd);
  Chunk* import_fabric_chunk(const void* handle);
  void* reserve(std::size_t bytes);
  void unreserve(void* address, std::size_t bytes);
  void map(void* address, std::size_t bytes, Chunk* chunk);
  void unmap(void* address, std::size_t bytes);
  void set_access(void* address, std::size_t bytes, int gpu);
  unsigned long long access(const void* address, int gpu);

  /// Returns the number of "copy calls", kernels included, "launches", references to "chunks", or
  /// their "mappings".
  [[nodiscard]] std::size_t counter(std::string_view name) const;

  Stream* make_stream(int current);
  void destroy_stream(int current, Stream* stream);
  void upload(int current, void* to, const void* from, std::size_t bytes, Stream* stream);
  void download(int current, void* to, const void* from, std::size_t bytes, Stream* stream);
  void copy(int current, void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
            Stream* stream);
  void copy_batch(int current, void* const* to, void* const* from, const std::size_t* bytes,
                  std::size_t count, Stream* stream);
  void fill(int current, void* to, int byte, std::size_t bytes, Stream* stream);
  void launch(int current, const Function& function, unsigned groups, unsigned group_size,
              void** arguments, Stream* stream);
  /// These two serve the doubles of libraries, which work on the host's side of device memory.
  char* host_address(const void* address, std::size_t bytes);
  void enqueue(Stream* stream, Stream::Step step);

  void record(int current, Event& event, Stream* stream);
  void query(Event& event);
  void synchronize(int current);
  void synchronize(int current, Stream* stream);
  static float milliseconds(const Event& start, const Event& end);

  Module* load(int current, const void* image);
  static Function* find(Module& module, const char* name);

 private:
  Allocation& allocation_at(const void* address, std::size_t bytes);
  /// Where the host holds the bytes at a device address of `gpu`.
  char* backing(int gpu, const void* address, std::size_t bytes);
  [[nodiscard]] bool is_pinned(const void* address, std::size_t bytes) const;
  /// Returns whether `gpu` has the allocation in its address space.
  bool reaches(int gpu, const Allocation& allocation);
  /// Returns the GPU that holds this memory, which must be `gpu` or a peer that it reaches.
  int reached_owner(int gpu, const void* address, std::size_t bytes);
  /// Makes the addresses that `gpu` reaches usable by the host's code of a kernel, or unusable.
  void expose(int gpu, bool usable);
  Chunk* keep_chunk(UniqueFd file, std::size_t bytes, int handle_types);
  Allocation& reserve_for(int gpu, std::size_t bytes);
  void* adopt(int gpu, UniqueFd file, std::size_t bytes, bool imported);
  const std::shared_ptr<Stream>& stream_of(int current, Stream* stream);
  void apply_visibility(const std::string& setting);
  /// False if the stream hangs first.
  bool advance(Stream& stream, std::size_t position);

  std::string api_;
  std::string arch_;
  std::vector<const char*> visibility_variables_;
  std::mutex mutex_;
  bool started_ = false;
  int driver_version_ = 13000;
  std::map<int, UniqueFd> claims_;
  std::vector<Gpu> gpus_;
  std::map<const char*, std::shared_ptr<Allocation>, std::greater<>> allocations_;
  std::map<const char*, std::size_t, std::greater<>> pinned_;
  std::map<Chunk*, std::shared_ptr<Chunk>> chunks_;
  std::size_t copy_calls_ = 0;
  std::size_t launches_ = 0;
  std::map<Stream*, std::shared_ptr<Stream>> streams_;
};

}  // namespace gpuyard::testing::gpu
