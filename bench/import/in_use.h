#pragma once

#include <functional>
#include <string>

#include "kernels/backend.h"

// Finding the variant that a log names. Both names here are without their back end.
namespace drift {

// Whether they are the same, apart from what a log does not record, such as a thread count.
bool IsLoggedVariant(const std::string& variant, const std::string& logged);

// Makes sure that the logged variant is in the listing and will run, if the back end has it.
// `list_named` lists without a search. Returns the name as the back end spells it.
std::string IncludeLoggedVariant(std::string logged, Listing& listing,
                                 const std::function<Listing(const std::string&)>& list_named);

// Whether a logged backend/variant is a CPU library's, in the mode that it has unasked.
bool IsPlainCpuCall(const std::string& logged);

}  // namespace drift
