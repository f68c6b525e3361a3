#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/row/row.h"

namespace drift {

// "2-16, 33", or "4, 8, ..., 64". With `as_bytes`, numbers are sizes.
std::string ValuesText(const Json& values, bool as_bytes = false);

// A paragraph for each axis, from a problem's rows. `meaning` gives what follows its name.
std::string InvarianceText(const std::function<std::string(const std::string&)>& meaning,
                           const std::vector<Row>& rows, bool all_rows);

}  // namespace drift
