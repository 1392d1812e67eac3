// Holds gpuyard's declarations of HIP's newer calls to the header of ROCm 7.1, which has them all.

#include <hip/hip_runtime_api.h>

#include "device/hip/api.hpp"
#include "support/gpu/same_abi.hpp"

namespace ours = gpuyard::detail;
using Calls = ours::HipCalls;

static_assert(HIP_VERSION >= 70100000);
GPUYARD_HIP_OPTIONAL_CALLS(CHECK_CALL)
CHECK_MEMBER(ours::MemoryLocation, type, hipMemLocation, type)
CHECK_MEMBER(ours::MemoryLocation, id, hipMemLocation, id)
CHECK_MEMBER(ours::MemoryAccess, location, hipMemAccessDesc, location)
CHECK_MEMBER(ours::MemoryAccess, flags, hipMemAccessDesc, flags)
static_assert(ours::pointer_attribute_device_ordinal == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(ours::handle_type_file_descriptor == hipMemHandleTypePosixFileDescriptor);
static_assert(ours::location_device == hipMemLocationTypeDevice);
static_assert(ours::access_read_write == hipMemAccessFlagsProtReadWrite);
