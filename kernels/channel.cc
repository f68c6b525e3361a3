#include "kernels/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace drift {

Channel::~Channel() { close(descriptor_); }

void Channel::Send(const Json& message) const {
  const std::string line = JsonText(message) + '\n';
  for (size_t sent = 0; sent < line.size();) {
    const ssize_t count = send(descriptor_, &line[sent], line.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) sent += count;
  }
}

std::optional<Json> Channel::Receive() {
  size_t end = received_.find('\n');
  while (end == std::string::npos) {
    std::array<char, 65536> buffer;
    const ssize_t count = read(descriptor_, buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return std::nullopt;
    received_.append(buffer.data(), count);
    end = received_.find('\n', received_.size() - count);
  }
  Json message = Json::parse(received_.data(), received_.data() + end);
  received_.erase(0, end + 1);
  return message;
}

bool Channel::Ready(int milliseconds) const {
  pollfd request{descriptor_, POLLIN, 0};
  return received_.find('\n') != std::string::npos || poll(&request, 1, milliseconds) > 0;
}

}  // namespace drift
