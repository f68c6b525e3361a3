#include "kernels/python/shared_memory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <system_error>

namespace drift::shared_memory {
namespace {

struct Block {
  std::byte* start;
  size_t bytes;
  int64_t version;
  std::function<void(size_t)> on_free;
};

struct File {
  int descriptor = memfd_create("drift_tensors", MFD_CLOEXEC);
  size_t bytes = 0;  // It never shrinks, as others have it mapped.
  int64_t versions = 0;
  std::map<size_t, Block> blocks;  // By their place in it.
};

File& TheFile() {
  static File file;
  return file;
}

auto BlockOf(const std::byte* address) {
  const auto found = std::ranges::find_if(TheFile().blocks, [&](const auto& entry) {
    return entry.second.start <= address && address < entry.second.start + entry.second.bytes;
  });
  if (found == TheFile().blocks.end()) throw std::logic_error("a tensor is on another device");
  return found;
}

void Free(std::byte* start) {
  const auto entry = TheFile().blocks.extract(BlockOf(start));
  munmap(start, entry.mapped().bytes);
  fallocate(TheFile().descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(entry.key()), static_cast<off_t>(entry.mapped().bytes));
  entry.mapped().on_free(entry.key());
}

}  // namespace

std::string Path() { return fmt::format("/proc/{}/fd/{}", getpid(), TheFile().descriptor); }

Buffer Allocate(size_t bytes, std::function<void(size_t)> on_free) {
  File& file = TheFile();
  bytes = (bytes / getpagesize() + 1) * getpagesize();
  size_t place = 0;
  for (const auto& [next, block] : file.blocks) {
    if (place + bytes <= next) break;
    place = next + block.bytes;
  }
  const size_t end = std::max(file.bytes, place + bytes);
  if (ftruncate(file.descriptor, static_cast<off_t>(end)) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot share memory with Python");
  file.bytes = end;
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor,
                           static_cast<off_t>(place));
  if (start == MAP_FAILED) throw std::bad_alloc();
  file.blocks[place] = {static_cast<std::byte*>(start), bytes, ++file.versions, std::move(on_free)};
  return {static_cast<std::byte*>(start), Free};
}

void MarkChanged(const std::byte* address) {
  BlockOf(address)->second.version = ++TheFile().versions;
}

Json Locate(const std::byte* address) {
  const auto& [place, block] = *BlockOf(address);
  return {{"at", place + (address - block.start)}, {"block", place}, {"version", block.version}};
}

}  // namespace drift::shared_memory
