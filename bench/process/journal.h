#pragma once

#include <optional>
#include <string>

#include "kernels/json.h"

namespace drift {

// Keeps a run's finished records beside its result file, where they survive the process. Each line
// is a piece of a result document: any of `context`, `problems` and `benchmarks`.
class Journal {
 public:
  // Leaves an earlier journal as it is until Append. Throws a UsageError if another run has it.
  explicit Journal(const std::string& result_file);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  const std::string& path() const { return path_; }

  // The document so far, from the journal or else from the result file, with later pieces of a
  // problem laid over earlier ones. Appending then continues it. Throws a UsageError for a result
  // file that is not one.
  std::optional<Json> Reopen();

  // The first piece of a new run must have the context. A failure is remembered, and not thrown.
  void Append(const Json& piece);

  // Why it lacks some pieces, if it does.
  const std::string& trouble() const { return trouble_; }

  void Discard();

 private:
  bool StartAfresh();

  std::string result_file_;
  std::string path_;
  int descriptor_ = -1;
  bool started_ = false;
  bool holds_earlier_run_ = false;  // Of which no copy could be made.
  std::string backlog_;             // To be written before the next piece.
  std::string trouble_;
};

}  // namespace drift
