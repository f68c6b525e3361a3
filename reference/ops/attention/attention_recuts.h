#pragma once

#include <vector>

#include "reference/anatomy.h"

namespace drift {

// The first sequence's tokens in the calls that a server would make for them.
std::vector<Recut> AttentionRecuts(const Problem& problem);

}  // namespace drift
