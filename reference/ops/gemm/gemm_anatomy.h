#pragma once

#include "reference/anatomy.h"

namespace drift {

Anatomy GemmAnatomy(const Problem& problem);

}  // namespace drift
