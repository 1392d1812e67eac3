// The model's device memory. It lives in memory files, which another process maps through /proc.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/process.hpp"
#include "support/gpu/model.hpp"

namespace gpuyard::testing::gpu {

struct Allocation {
  ~Allocation() { ::munmap(address, 2 * span); }

  int gpu = 0;
  UniqueFd file;
  bool imported = false;
  std::size_t bytes = 0;
  std::size_t span = 0;     ///< whole pages, and one that guards the end
  char* address = nullptr;  ///< inaccessible; the contents are at address + span
  /// A reserved range has no file of its own, and its GPU is -1 until one is given access.
  bool is_reserved = false;
  std::map<const char*, std::shared_ptr<Chunk>, std::greater<>> mapped;
};

namespace {

struct IpcHandle {
  pid_t process;
  int fd;
  ino_t inode;
};

struct stat status_of(int fd) {
  struct stat status{};
  require(::fstat(fd, &status) == 0, Code::invalid_value);
  return status;
}

constexpr std::size_t chunk_granularity = 64U << 10U;
constexpr int by_file_descriptor = 1;

void write_handle(int fd, void* handle) {
  const IpcHandle contents{::getpid(), fd, status_of(fd).st_ino};
  std::memset(handle, 0, 64);
  std::memcpy(handle, &contents, sizeof(contents));
}

UniqueFd open_file_of(const IpcHandle& handle) {
  const auto path = fmt::format("/proc/{}/fd/{}", handle.process, handle.fd);
  UniqueFd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  require(status_of(file.get()).st_ino == handle.inode, Code::invalid_value);
  return file;
}

/// The file is also mapped at the device's address, where only Model::expose() opens it.
void map_file(const Allocation& allocation, char* address, std::size_t bytes, int file) {
  constexpr int flags = MAP_SHARED | MAP_FIXED;
  require(::mmap(address, bytes, PROT_NONE, flags, file, 0) != MAP_FAILED &&
              ::mmap(address + allocation.span, bytes, PROT_READ | PROT_WRITE, flags, file, 0) !=
                  MAP_FAILED,
          Code::out_of_memory);
}

}  // namespace

Allocation& Model::reserve_for(int gpu, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  auto allocation = std::make_shared<Allocation>();
  allocation->gpu = gpu;
  allocation->bytes = bytes;
  allocation->span = (bytes + page - 1) / page * page + page;
  allocation->address = static_cast<char*>(
      ::mmap(nullptr, 2 * allocation->span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  return *(allocations_[allocation->address] = allocation);
}

void* Model::adopt(int gpu, UniqueFd file, std::size_t bytes, bool imported) {
  Allocation& allocation = reserve_for(gpu, bytes);
  allocation.imported = imported;
  allocation.file = std::move(file);
  map_file(allocation, allocation.address, bytes, allocation.file.get());
  return allocation.address;
}

void* Model::allocate(int current, std::size_t bytes) {
  Gpu& owner = gpu(current);
  require(bytes > 0, Code::invalid_value);
  require(bytes <= owner.free_bytes(), Code::out_of_memory);
  UniqueFd file = memory_file();
  require(::ftruncate(file.get(), static_cast<off_t>(bytes)) == 0, Code::out_of_memory);
  void* address = adopt(current, std::move(file), bytes, false);
  // Fresh device memory is not zero. As a float or a double this is a NaN.
  std::memset(backing(current, address, bytes), 0xff, bytes);
  owner.used_bytes += bytes;
  return address;
}

void Model::release(void* address, bool imported) {
  const Allocation& allocation = allocation_at(address, 0);
  require(
      allocation.address == address && allocation.imported == imported && !allocation.is_reserved,
      Code::invalid_value);
  if (!imported) gpu(allocation.gpu).used_bytes -= allocation.bytes;
  allocations_.erase(static_cast<const char*>(address));
}

Allocation& Model::allocation_at(const void* address, std::size_t bytes) {
  const auto* start = static_cast<const char*>(address);
  const auto below = allocations_.lower_bound(start);
  require(below != allocations_.end() && start + bytes <= below->first + below->second->bytes,
          Code::invalid_value);
  return *below->second;
}

char* Model::backing(int gpu, const void* address, std::size_t bytes) {
  const Allocation& allocation = allocation_at(address, bytes);
  require(allocation.gpu == gpu, Code::illegal_address);
  return const_cast<char*>(static_cast<const char*>(address)) + allocation.span;
}

char* Model::host_address(const void* address, std::size_t bytes) {
  return backing(allocation_at(address, bytes).gpu, address, bytes);
}

void Model::address_range(const void* address, void** base, std::size_t* bytes) {
  const Allocation& allocation = allocation_at(address, 1);
  *base = allocation.address;
  *bytes = allocation.bytes;
  if (const Chunk* chunk = chunk_at(address)) {
    *base =
        const_cast<char*>(allocation.mapped.lower_bound(static_cast<const char*>(address))->first);
    *bytes = chunk->bytes;
  }
}

// As in the drivers, an address inside an allocation gives the handle of all of it.
void Model::export_handle(void* base, char* handle) {
  const Allocation& allocation = allocation_at(base, 1);
  require(!allocation.imported && !allocation.is_reserved, Code::invalid_value);
  write_handle(allocation.file.get(), handle);
}

void* Model::open_handle(int current, const char* handle) {
  IpcHandle contents{};
  std::memcpy(&contents, handle, sizeof(contents));
  require(contents.process != ::getpid(), Code::invalid_context);
  UniqueFd file = open_file_of(contents);
  const auto bytes = static_cast<std::size_t>(status_of(file.get()).st_size);
  return adopt(current, std::move(file), bytes, true);
}

int Model::owner_of(const void* address) {
  return allocation_at(address, 1).gpu;
}

bool Model::reaches(int gpu, const Allocation& allocation) {
  return allocation.gpu == gpu ||
         (!allocation.is_reserved && this->gpu(gpu).peers.contains(allocation.gpu));
}

int Model::reached_owner(int gpu, const void* address, std::size_t bytes) {
  const Allocation& allocation = allocation_at(address, bytes);
  require(reaches(gpu, allocation), Code::illegal_address);
  return allocation.gpu;
}

void Model::expose(int gpu, bool usable) {
  for (const auto& [address, allocation] : allocations_) {
    if (!reaches(gpu, *allocation)) continue;
    ::mprotect(allocation->address, allocation->bytes, usable ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

void* Model::allocate_pinned(std::size_t bytes) {
  void* address = nullptr;
  require(::posix_memalign(&address, 4096, bytes) == 0, Code::out_of_memory);
  pinned_[static_cast<const char*>(address)] = bytes;
  return address;
}

void Model::release_pinned(void* address) {
  require(pinned_.erase(static_cast<const char*>(address)) == 1, Code::invalid_value);
  std::free(address);
}

bool Model::is_pinned(const void* address, std::size_t bytes) const {
  const auto* start = static_cast<const char*>(address);
  const auto below = pinned_.lower_bound(start);
  return below != pinned_.end() && start + bytes <= below->first + below->second;
}

Chunk* Model::keep_chunk(UniqueFd file, std::size_t bytes, int handle_types) {
  auto chunk = std::make_shared<Chunk>(Chunk{std::move(file), bytes, handle_types});
  return (chunks_[chunk.get()] = chunk).get();
}

Chunk* Model::create_chunk(std::size_t bytes, int handle_types) {
  require(bytes > 0 && bytes % chunk_granularity == 0, Code::invalid_value);
  UniqueFd file = memory_file();
  require(::ftruncate(file.get(), static_cast<off_t>(bytes)) == 0, Code::out_of_memory);
  return keep_chunk(std::move(file), bytes, handle_types);
}

Chunk* Model::chunk_at(const void* address) {
  const Allocation& allocation = allocation_at(address, 1);
  if (!allocation.is_reserved) return nullptr;
  const auto below = allocation.mapped.lower_bound(static_cast<const char*>(address));
  require(below != allocation.mapped.end() && address < below->first + below->second->bytes,
          Code::invalid_value);
  return below->second.get();
}

void Model::release_chunk(Chunk* chunk) {
  require(chunks_.contains(chunk) && chunk->references > 0, Code::invalid_value);
  if (--chunk->references == 0 && chunks_.at(chunk).use_count() == 1) chunks_.erase(chunk);
}

void Model::export_chunk(Chunk* chunk, int handle_type, void* shareable) {
  require(chunks_.contains(chunk) && (chunk->handle_types & handle_type) != 0, Code::invalid_value);
  if (handle_type != by_file_descriptor) return write_handle(chunk->file.get(), shareable);
  *static_cast<int*>(shareable) = ::fcntl(chunk->file.get(), F_DUPFD_CLOEXEC, 0);
}

Chunk* Model::import_chunk(int fd) {
  const auto bytes = static_cast<std::size_t>(status_of(fd).st_size);
  return keep_chunk(UniqueFd(::fcntl(fd, F_DUPFD_CLOEXEC, 0)), bytes, 0);
}

Chunk* Model::import_fabric_chunk(const void* handle) {
  IpcHandle contents{};
  std::memcpy(&contents, handle, sizeof(contents));
  return import_chunk(open_file_of(contents).get());
}

void* Model::reserve(std::size_t bytes) {
  require(bytes > 0 && bytes % chunk_granularity == 0, Code::invalid_value);
  Allocation& allocation = reserve_for(-1, bytes);
  allocation.is_reserved = true;
  return allocation.address;
}

void Model::unreserve(void* address, std::size_t bytes) {
  const Allocation& allocation = allocation_at(address, bytes);
  require(allocation.is_reserved && allocation.bytes == bytes && allocation.mapped.empty(),
          Code::invalid_value);
  allocations_.erase(allocation.address);
}

void Model::map(void* address, std::size_t bytes, Chunk* chunk) {
  Allocation& allocation = allocation_at(address, bytes);
  require(allocation.is_reserved && chunks_.contains(chunk) && chunk->bytes == bytes,
          Code::invalid_value);
  require(allocation.mapped.emplace(static_cast<char*>(address), chunks_.at(chunk)).second,
          Code::invalid_value);
  map_file(allocation, static_cast<char*>(address), bytes, chunk->file.get());
}

void Model::unmap(void* address, std::size_t bytes) {
  Chunk* chunk = chunk_at(address);
  require(chunk != nullptr && chunk->bytes == bytes &&
              allocation_at(address, bytes).mapped.erase(static_cast<char*>(address)) == 1,
          Code::invalid_value);
  if (chunk->references == 0 && chunks_.at(chunk).use_count() == 1) chunks_.erase(chunk);
}

void Model::set_access(void* address, std::size_t bytes, int gpu) {
  require(
      chunk_at(address) != nullptr && chunk_at(static_cast<char*>(address) + bytes - 1) != nullptr,
      Code::invalid_value);
  allocation_at(address, bytes).gpu = gpu;
}

unsigned long long Model::access(const void* address, int gpu) {
  require(chunk_at(address) != nullptr, Code::invalid_value);
  return owner_of(address) == gpu ? 3 : 0;
}

std::size_t Model::counter(std::string_view name) const {
  if (name == "copy calls") return copy_calls_ + launches_;
  if (name == "launches") return launches_;
  std::size_t count = 0;
  if (name == "chunks") {
    for (const auto& [handle, chunk] : chunks_)
      count += static_cast<std::size_t>(chunk->references);
  } else {
    for (const auto& [address, allocation] : allocations_) count += allocation->mapped.size();
  }
  return count;
}

}  // namespace gpuyard::testing::gpu
