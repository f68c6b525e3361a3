#pragma once

#include <functional>
#include <string>

#include "kernels/device.h"
#include "kernels/json.h"

// Host memory that other processes can map: blocks of one file that has no name.
namespace drift::shared_memory {

// By which another process opens the file.
std::string Path();

// `on_free` is given the block's place in the file.
Buffer Allocate(size_t bytes, std::function<void(size_t block)> on_free);

// After this, a copy of the block that holds the address is out of date.
void MarkChanged(const std::byte* address);

// The address's place in the file, its block's, and a number that changes with the block's content.
Json Locate(const std::byte* address);

}  // namespace drift::shared_memory
