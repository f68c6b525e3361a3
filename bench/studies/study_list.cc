#include "bench/studies/study.h"

// Declares the function that a study's folder defines, and adds what it makes.
#define DRIFT_STUDY(make)            \
  std::unique_ptr<Study> make(Job&); \
  studies.push_back(make(job))

namespace drift {

Studies MakeStudies(Job& job) {
  Studies studies;
  DRIFT_STUDY(MakeSelftestStudy);
  DRIFT_STUDY(MakeFingerprintStudy);
  DRIFT_STUDY(MakeKernelStudy);
  DRIFT_STUDY(MakeObservedStudy);
  DRIFT_STUDY(MakeExplainStudy);
  DRIFT_STUDY(MakeVaryStudy);
  DRIFT_STUDY(MakeTrainingStudy);
  DRIFT_STUDY(MakeReplayStudy);
  return studies;
}

}  // namespace drift
