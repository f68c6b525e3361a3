#pragma once

#include <cstring>
#include <type_traits>

#include "kernels/portable/cpu/kernels.h"

#if DRIFT_LANES == 4
#include "kernels/portable/cpu/vector/lanes_sse2.h"
#else
#include "kernels/portable/cpu/vector/lanes_highway.h"
#endif

// What the vector loops share. Code in this folder calls no inline function from outside it,
// Highway's static ones apart: the linker could pick a copy built for another instruction set.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

inline constexpr int64_t kPanelColumns = int64_t{kTileVectors} * kLanes;
inline constexpr int64_t kLineBytes = 64;

template <Type kType>
using Element = std::conditional_t<kType == Type::kF32, float, uint16_t>;

inline int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t Max(int64_t a, int64_t b) { return a < b ? b : a; }

inline Vector Zero() { return Broadcast(0); }

// Hides where a pointer came from. GCC would otherwise keep a pointer or an offset for every access
// in an unrolled loop, and spill them.
template <typename T>
[[gnu::always_inline]] inline void Obscure(T*& pointer) {
  asm volatile("" : "+r"(pointer));
}

// The address need not be valid. Unless it is inlined at once, GCC drops the call as having no
// effect.
[[gnu::always_inline]] inline void Prefetch(const void* address, int64_t bytes_ahead = 0) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes_ahead), 0, 2);
}

// A caller's tensor may start at any byte.
template <typename T>
[[gnu::always_inline]] inline void CopyElement(const T* from, T* to) {
  std::memcpy(static_cast<void*>(to), static_cast<const void*>(from), sizeof(T));
}

// Reads `count` elements, and leaves +0 in the other lanes.
template <Type kType>
[[gnu::always_inline]] inline Vector LoadFirst(const Element<kType>* from, int64_t count) {
  if (count >= kLanes) return Load<kType>(from);
  if constexpr (kHasMaskedAccess) {
    return LoadMasked<kType>(from, count);
  } else {
    Element<kType> padded[kLanes] = {};
    std::memcpy(padded, from, count * sizeof(*from));
    return Load<kType>(padded);
  }
}

template <Type kType>
[[gnu::always_inline]] inline void StoreFirst(Vector values, Element<kType>* to, int64_t count) {
  if (count >= kLanes) return Store<kType>(values, to);
  if constexpr (kHasMaskedAccess) {
    StoreMasked<kType>(values, to, count);
  } else {
    Element<kType> padded[kLanes];
    Store<kType>(values, padded);
    std::memcpy(to, padded, count * sizeof(*to));
  }
}

// Calls function.operator()<type>().
template <typename Function>
void WithType(Type type, const Function& function) {
  if (type == Type::kF32) return function.template operator()<Type::kF32>();
  if (type == Type::kF16) return function.template operator()<Type::kF16>();
  function.template operator()<Type::kBf16>();
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
