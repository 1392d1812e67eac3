#pragma once

#include <cstddef>
#include <type_traits>

namespace gpuyard::testing::gpu {

/// Whether two types are passed alike: vendors have enums and integer addresses where gpuyard's
/// declarations have int and void*.
template <class Ours, class Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using OurTarget = std::remove_pointer_t<Ours>;
    if constexpr (std::is_void_v<OurTarget>) {
      return true;
    } else {
      return passed_alike<OurTarget, std::remove_pointer_t<Theirs>>();
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_abi(OurResult (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
  return passed_alike<OurResult, TheirResult>() && (passed_alike<Ours, Theirs>() && ...);
}

static_assert(!passed_alike<int*, unsigned long*>() && !passed_alike<int, float>());

}  // namespace gpuyard::testing::gpu

/// Checks one entry of a list of calls, where `Calls` is the struct that holds them.
#define CHECK_CALL(member, name) \
  static_assert(gpuyard::testing::gpu::same_abi(Calls{}.member, &(name)), #name);

/// Checks that a member of gpuyard's struct lies where the vendor's does.
#define CHECK_MEMBER(Ours, our_name, Theirs, their_name)                    \
  static_assert(offsetof(Ours, our_name) == offsetof(Theirs, their_name) && \
                sizeof(Ours::our_name) == sizeof(Theirs::their_name));

/// Exports `function` as `name` only where `condition` holds when a program looks the name up, as
/// an older driver lacks the newer calls.
#define EXPORT_IF(condition, name, function)                                                  \
  extern "C" {                                                                                \
  static decltype(&(function)) resolve_##name() {                                             \
    return (condition) ? &(function) : nullptr;                                               \
  }                                                                                           \
  decltype(function) exported_##name __asm__(#name) __attribute__((ifunc("resolve_" #name))); \
  }
