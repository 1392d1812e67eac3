#include "device/opencl/device.hpp"

#include <fmt/format.h>

#include "base/pages.hpp"
#include "base/text.hpp"
#include "device/kernel_cache.hpp"

namespace gpuyard::detail {
namespace {

struct OpenClMemory final : Memory {
  OpenClMemory(std::shared_ptr<OpenClDevice> owner, ClObject<cl_mem> object)
      : Memory(owner.get(), object.get()), manager(std::move(owner)), buffer(std::move(object)) {}

  std::shared_ptr<OpenClDevice> manager;
  ClObject<cl_mem> buffer;
};

/// OpenCL's way to pinned memory is a buffer that the driver allocates and we keep mapped.
struct Mapping {
  ~Mapping() {
    if (address == nullptr) return;
    opencl().clEnqueueUnmapMemObject(queue.get(), buffer.get(), address, 0, nullptr, nullptr);
  }

  std::shared_ptr<OpenClDevice> device;
  ClObject<cl_mem> buffer{nullptr, nullptr};
  ClObject<cl_command_queue> queue{nullptr, nullptr};
  void* address = nullptr;
};

struct OpenClProgram final : ProgramImpl, std::enable_shared_from_this<OpenClProgram> {
  std::shared_ptr<KernelImpl> kernel(const std::string& name) override {
    auto found = std::make_shared<OpenClKernel>(device.get(), name);
    cl_int status = CL_SUCCESS;
    found->program = shared_from_this();
    found->kernel.reset(opencl().clCreateKernel(program.get(), name.c_str(), &status));
    device->check(status, "find the kernel " + name);
    return found;
  }

  std::shared_ptr<OpenClDevice> device;
  ClObject<cl_program> program{nullptr, nullptr};
};

std::string binary_of(cl_program program) {
  std::size_t size = 0;
  opencl().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr);
  std::string code(size, '\0');
  char* target = code.data();
  const cl_int status = opencl().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(target),
                                                  static_cast<void*>(&target), nullptr);
  return status == CL_SUCCESS ? code : "";
}

}  // namespace

OpenClDevice::OpenClDevice(DeviceInfo description, cl_device_id device)
    : DeviceImpl(std::move(description)),
      device_(device),
      context_(nullptr, opencl().clReleaseContext) {
  cl_int status = CL_SUCCESS;
  context_.reset(opencl().clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status));
  if (status != CL_SUCCESS) {
    throw Unavailable(fmt::format("cannot open {}: OpenCL error {}", to_string(info.id), status));
  }
}

void OpenClDevice::check(cl_int status, std::string_view action) const {
  if (status == CL_SUCCESS) return;
  const auto failure = fmt::format("{}: cannot {}", to_string(info.id), action);
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
      status == CL_INVALID_BUFFER_SIZE) {
    throw OutOfDeviceMemory(failure + ": out of memory");
  }
  throw Error(fmt::format("{}: OpenCL error {}", failure, status));
}

ClObject<cl_command_queue> OpenClDevice::make_command_queue() const {
  cl_int status = CL_SUCCESS;
  ClObject<cl_command_queue> queue(
      opencl().clCreateCommandQueue(context_.get(), device_, CL_QUEUE_PROFILING_ENABLE, &status),
      opencl().clReleaseCommandQueue);
  check(status, "make a queue");
  return queue;
}

ClObject<cl_mem> OpenClDevice::make_buffer(cl_mem_flags flags, std::size_t bytes,
                                           void* host) const {
  cl_int status = CL_SUCCESS;
  ClObject<cl_mem> buffer(
      opencl().clCreateBuffer(context_.get(), CL_MEM_READ_WRITE | flags, bytes, host, &status),
      opencl().clReleaseMemObject);
  check(status, "allocate " + format_bytes(bytes));
  return buffer;
}

ClObject<cl_mem> OpenClDevice::make_buffer_in_huge_pages(std::size_t bytes) const try {
  auto pages = std::make_unique<std::shared_ptr<void>>(
      allocate_lasting_pages(bytes), [bytes](void* address) { free_pages(address, bytes); });
  auto buffer = make_buffer(CL_MEM_USE_HOST_PTR, bytes, pages->get());
  const auto release = [](cl_mem /*buffer*/, void* owner) {
    delete static_cast<std::shared_ptr<void>*>(owner);
  };
  check(opencl().clSetMemObjectDestructorCallback(buffer.get(), release, pages.release()),
        // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the driver's callback frees it
        "allocate " + format_bytes(bytes));
  return buffer;
} catch (const std::bad_alloc&) {
  throw OutOfDeviceMemory(fmt::format("{}: cannot allocate {}: out of memory", to_string(info.id),
                                      format_bytes(bytes)));
}

Buffer OpenClDevice::allocate(std::size_t bytes) {
  constexpr std::size_t huge_page_bytes = 2U << 20U;
  const bool huge = info.device_class == DeviceClass::cpu && bytes >= huge_page_bytes;
  auto buffer = huge ? make_buffer_in_huge_pages(bytes) : make_buffer(0, bytes);
  return {std::make_shared<OpenClMemory>(shared_from_this(), std::move(buffer)), 0, bytes};
}

PinnedBuffer OpenClDevice::allocate_pinned(std::size_t bytes) {
  const auto mapping = std::make_shared<Mapping>();
  mapping->device = shared_from_this();
  mapping->buffer = make_buffer(CL_MEM_ALLOC_HOST_PTR, bytes);
  mapping->queue = make_command_queue();
  cl_int status = CL_SUCCESS;
  mapping->address = opencl().clEnqueueMapBuffer(mapping->queue.get(), mapping->buffer.get(),
                                                 CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0,
                                                 nullptr, nullptr, &status);
  check(status, fmt::format("pin {} of host memory", format_bytes(bytes)));
  return {std::shared_ptr<void>(mapping, mapping->address), bytes};
}

ClObject<cl_program> OpenClDevice::build_source(const std::string& source) const {
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  ClObject<cl_program> program(
      opencl().clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &status),
      opencl().clReleaseProgram);
  check(status, "take kernel source");
  // Without -w, PoCL prints its warnings to the user's terminal.
  if (opencl().clBuildProgram(program.get(), 1, &device_, "-w", nullptr, nullptr) != CL_SUCCESS) {
    const std::string log =
        query_text(opencl().clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG);
    throw Error(fmt::format("{}: cannot compile kernels:\n{}", to_string(info.id),
                            trim(log).substr(0, 4000)));
  }
  return program;
}

ClObject<cl_program> OpenClDevice::load_binary(const std::string& code) const {
  const auto* bytes = reinterpret_cast<const unsigned char*>(code.data());
  const std::size_t size = code.size();
  ClObject<cl_program> program(opencl().clCreateProgramWithBinary(context_.get(), 1, &device_,
                                                                  &size, &bytes, nullptr, nullptr),
                               opencl().clReleaseProgram);
  if (program && opencl().clBuildProgram(program.get(), 1, &device_, "", nullptr, nullptr) != 0) {
    program.reset();
  }
  return program;
}

std::shared_ptr<ProgramImpl> OpenClDevice::compile(const std::string& source) {
  const std::string key = fmt::format("{} {}\n{}", info.runtime, info.name, source);
  auto result = std::make_shared<OpenClProgram>();
  result->device = shared_from_this();
  if (const auto code = load_cached_code(key)) result->program = load_binary(*code);
  if (!result->program) {
    result->program = build_source(source);
    store_cached_code(key, binary_of(result->program.get()));
  }
  return result;
}

}  // namespace gpuyard::detail
