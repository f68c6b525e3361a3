#ifndef TESTS_STAND_IN_CUDNN_FUSION_H_
#define TESTS_STAND_IN_CUDNN_FUSION_H_

#include "tests/stand_in/arithmetic/dataflow.h"
#include "tests/stand_in/cudnn/descriptor.h"

// Reads the operations that cudnn-frontend builds attention from. These functions may throw a
// Refusal.
namespace stand_in::cudnn {

bool IsFusedOperation(cudnnBackendDescriptorType_t type);

Dataflow ReadFusedOperation(const Descriptor& operation);

// Joins what was read of these finalized operations, which may come in any order.
Dataflow Fuse(const std::vector<void*>& operations);

}  // namespace stand_in::cudnn

#endif  // TESTS_STAND_IN_CUDNN_FUSION_H_
