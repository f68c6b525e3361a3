#pragma once

#include <string>
#include <vector>

#include "kernels/json.h"
#include "kernels/replay/learn/explanation.h"
#include "kernels/replay/replay_backend.h"

// Recipes on their way into a result file, and out of it again.
namespace drift {

// A row's `recipe`.
Json RecipeJson(const explain::Explanation& explanation, const Problem& problem);

// Those of every row that has a `recipe`, the exact ones first. Throws a UsageError, also if none
// can be replayed.
std::vector<StoredRecipe> ReadRecipes(const std::string& path);

}  // namespace drift
