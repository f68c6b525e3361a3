#pragma once

#include <ostream>
#include <string_view>

#include "reference/tensor/files/stored_array.h"
#include "reference/tensor/tensor.h"

// NumPy's .npy format, versions 1 to 3.
namespace drift {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Checks the header against the bytes that follow it, and leaves `source` at the first of them.
StoredArray ReadNpyHeader(ByteSource& source);

// Writes the values in logical order, as float64 or int32 if they are that, and otherwise as
// float32, which holds every narrower type exactly.
void WriteNpy(const Tensor& tensor, std::ostream& file);

}  // namespace drift
