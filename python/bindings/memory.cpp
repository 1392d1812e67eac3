#include "memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <nanobind/ndarray.h>

#include <cstring>

#include "base/file.hpp"
#include "base/text.hpp"

namespace gpuyard::python {
namespace {

constexpr const char* not_contiguous = "the memory is not contiguous; make a contiguous copy first";

std::shared_ptr<Py_buffer> buffer_of(nb::handle owner) {
  auto view = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(owner.ptr(), view.get(), PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  return {view.release(), [](Py_buffer* held) {
            PyBuffer_Release(held);
            delete held;
          }};
}

/// A structure's field names stand between colons.
bool holds_objects(std::string_view format) {
  const auto pieces = split(format, ':');
  for (std::size_t i = 0; i < pieces.size(); i += 2) {
    if (contains(pieces[i], "O")) return true;
  }
  return false;
}

void take_buffer(Memory& memory, nb::handle owner) {
  const auto view = buffer_of(owner);
  if (view->format != nullptr && holds_objects(view->format)) {
    throw InputError("an array of dtype object holds pointers, and cannot be transferred");
  }
  if (PyBuffer_IsContiguous(view.get(), 'C') == 0) throw InputError(not_contiguous);
  memory.address = reinterpret_cast<std::uintptr_t>(view->buf);
  memory.bytes = static_cast<std::uint64_t>(view->len);
  memory.read_only = view->readonly != 0;
  memory.hold = view;
}

const char* api_of(int device_type) {
  switch (device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value:
      return nullptr;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return "cuda";
    case nb::device::rocm::value:
      return "hip";
    default:
      throw InputError(
          fmt::format("DLPack's device type {} is not a CPU, CUDA or ROCm", device_type));
  }
}

template <class Tensor>
bool take_tensor(Memory& memory, nb::handle owner) {
  const auto tensor = std::make_shared<Tensor>();
  if (!nb::try_cast(owner, *tensor, false)) return false;
  std::int64_t step = 1;
  for (std::size_t axis = tensor->ndim(); axis-- > 0 && tensor->size() > 0;) {
    if (tensor->shape(axis) > 1 && tensor->stride(axis) != step) throw InputError(not_contiguous);
    step *= static_cast<std::int64_t>(tensor->shape(axis));
  }
  memory.address = reinterpret_cast<std::uintptr_t>(tensor->data());
  memory.bytes = (tensor->size() * tensor->dtype().bits * tensor->dtype().lanes + 7) / 8;
  memory.api = api_of(tensor->device_type());
  memory.device = memory.api != nullptr ? tensor->device_id() : 0;
  memory.hold = tensor;
  return true;
}

std::uint64_t whole_number(nb::handle item) {
  const auto index = nb::steal(PyNumber_Index(item.ptr()));
  if (!index.is_valid()) throw nb::python_error();
  const std::uint64_t number = PyLong_AsUnsignedLongLong(index.ptr());
  if (number != UINT64_MAX || PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  throw InputError(fmt::format("{} is not from 0 to 2^64", nb::repr(index).c_str()));
}

std::vector<std::uint64_t> numbers_of_array(const Py_buffer& view, std::size_t columns) {
  std::string_view format = view.format != nullptr ? view.format : "B";
  if (format.size() == 2 && contains("@=<", format.substr(0, 1))) format.remove_prefix(1);
  if (format.size() != 1 || !contains("bhilqnBHILQN", format)) {
    throw nb::type_error(fmt::format("expected an array of integers, found '{}'", format).c_str());
  }
  const bool is_table = view.ndim == 2 && std::cmp_equal(view.shape[1], columns);
  if (!is_table && (view.ndim != 1 || columns != 0)) {
    throw InputError(columns == 0 ? "expected an array of one dimension"
                                  : fmt::format("expected an array of {} columns", columns));
  }
  const auto width = static_cast<std::size_t>(view.itemsize);
  const std::uint64_t sign = format[0] >= 'a' ? std::uint64_t{1} << (8 * width - 1) : 0;
  const Py_ssize_t length = is_table ? view.shape[1] : 1;
  const auto stride = [&](int axis, Py_ssize_t items) {  // ctypes gives none
    return view.strides != nullptr && axis < view.ndim ? view.strides[axis] : items * view.itemsize;
  };
  std::vector<std::uint64_t> numbers(static_cast<std::size_t>(view.len) / width);
  auto number = numbers.begin();
  for (Py_ssize_t row = 0; row < view.shape[0]; ++row) {
    const char* start = static_cast<const char*>(view.buf) + row * stride(0, length);
    for (Py_ssize_t column = 0; column < length; ++column, ++number) {
      std::memcpy(&*number, start + column * stride(1, 1), width);
      if ((*number & sign) != 0) throw InputError(fmt::format("row {} has a negative number", row));
    }
  }
  return numbers;
}

/// Opens all the files or none, and releases the GIL once. Each row is a path and its flags.
nb::list open_files(const nb::list& rows) {
  std::vector<std::pair<std::string, int>> wanted;
  for (const nb::handle row : rows) wanted.emplace_back(text_of(row[0]), nb::cast<int>(row[1]));
  std::vector<UniqueFd> files;
  unlocked([&] {
    for (const auto& [path, flags] : wanted) {
      if (path.find('\0') != std::string::npos) throw InputError("a path holds a NUL byte");
      files.emplace_back(::open(path.c_str(), flags | O_CLOEXEC, 0644));
      if (!files.back()) {
        throw Error(fmt::format("cannot open {}: {}", printable(path), errno_text(errno)));
      }
    }
  });
  nb::list descriptors;
  for (UniqueFd& file : files) descriptors.append(file.release());
  return descriptors;
}

void close_files(const nb::list& descriptors) {
  std::vector<UniqueFd> files;
  for (const nb::handle fd : descriptors) files.emplace_back(nb::cast<int>(fd));
  if (!files.empty()) unlocked([&] { files.clear(); });
}

}  // namespace

Memory::Memory(nb::handle owner) {
  if (PyObject_CheckBuffer(owner.ptr()) != 0) {
    take_buffer(*this, owner);
    return;
  }
  if (take_tensor<nb::ndarray<>>(*this, owner)) return;
  read_only = true;
  if (take_tensor<nb::ndarray<nb::ro>>(*this, owner)) return;
  throw nb::type_error(
      fmt::format("a {} offers its memory by neither the buffer protocol nor DLPack",
                  nb::inst_name(owner).c_str())
          .c_str());
}

std::vector<std::uint64_t> whole_numbers(nb::handle table, std::size_t columns) {
  if (PyObject_CheckBuffer(table.ptr()) != 0) return numbers_of_array(*buffer_of(table), columns);
  std::vector<std::uint64_t> numbers;
  for (const nb::handle item : table) {
    if (columns == 0) {
      numbers.push_back(whole_number(item));
      continue;
    }
    const nb::tuple row(item);
    if (row.size() != columns) {
      throw InputError(fmt::format("row {} has {} numbers, and needs {}", numbers.size() / columns,
                                   row.size(), columns));
    }
    for (const nb::handle cell : row) numbers.push_back(whole_number(cell));
  }
  return numbers;
}

void bind_memory(nb::module_& module) {
  nb::class_<Memory>(module, "Memory")
      .def(nb::init<nb::handle>())
      .def_ro("address", &Memory::address)
      .def_ro("nbytes", &Memory::bytes)
      .def_ro("read_only", &Memory::read_only)
      .def_ro("device", &Memory::device)
      .def_prop_ro("api", [](const Memory& memory) {
        return memory.api != nullptr ? nb::object(nb::str(memory.api)) : nb::none();
      });
  module.def("open_files", &open_files);
  module.def("close_files", &close_files);
  module.def("pack", [](nb::handle table, std::size_t columns) {
    const auto numbers = whole_numbers(table, columns);
    return nb::bytes(numbers.data(), numbers.size() * sizeof(std::uint64_t));
  });
}

}  // namespace gpuyard::python
