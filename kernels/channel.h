#pragma once

#include <optional>
#include <string>

#include "kernels/json.h"

namespace drift {

// One end of the socket between a process and its child. Each message is a line of JSON.
class Channel {
 public:
  // Takes over the descriptor.
  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // A message to a process that has gone is dropped.
  void Send(const Json& message) const;

  // Waits for a message. Returns nothing once the other side has gone.
  std::optional<Json> Receive();

  // Whether Receive has something to work on. Waits at most this long, or until a signal comes.
  bool Ready(int milliseconds) const;

 private:
  int descriptor_;
  std::string received_;
};

}  // namespace drift
