// What the nodes with recurrent state have in common.
#pragma once

#include "backends/cpu/node.h"

namespace edge0::cpu {

class RecurrentNode {
 protected:
  // A recurrence takes so many tokens at a time, whose keys stay cached beside its state.
  static constexpr int kTokens = 16;

  RecurrentNode(const Operation& operation, const Planner& planner)
      : result_(operation.results[0]), state_(planner.state_of(operation)) {}

  // Runs compute(segment, part, scratch) for each of a segment's independent parts.
  template <class Compute>
  static void for_each_part(const Frame& frame, int parts, const Compute& compute) {
    frame.parallel(frame.step.segments.size() * parts, [&](int task, int thread) {
      compute(frame.step.segments[task / parts], task % parts,
              reinterpret_cast<float*>(frame.thread_scratch[thread]));
    });
  }

  // The state that a segment starts from, unless it is at position 0, and the one that it leaves.
  const float* before(const Frame& frame, const Segment& segment) const {
    return reinterpret_cast<float*>(frame.pages(segment, state_).pages.front() + state_.offset);
  }
  float* after(const Frame& frame, const Segment& segment) const {
    return reinterpret_cast<float*>(frame.pages(segment, state_).pages.back() + state_.offset);
  }

  // A head's cells in the state that the segment leaves, filled with those that it starts from.
  float* resume(const Frame& frame, const Segment& segment, int head, size_t cells) const {
    float* own = after(frame, segment) + head * cells;
    if (segment.position == 0) {
      std::fill_n(own, cells, 0.0f);
    } else {
      std::copy_n(before(frame, segment) + head * cells, cells, own);
    }
    return own;
  }

  Value result_;

 private:
  StatePlace state_;
};

}  // namespace edge0::cpu
