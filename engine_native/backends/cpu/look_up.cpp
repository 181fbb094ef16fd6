// Reads each token's row of a table from its file.
#include <exception>

#include "backends/cpu/node.h"

namespace edge0::cpu {

Node lower(const op::LookUp& look_up, const Operation& operation, Planner& planner) {
  planner.need_per_thread(look_up.table->row_bytes());
  return [=, result = operation.results[0]](const Frame& frame) {
    std::vector<std::exception_ptr> errors(frame.threads);
    frame.parallel(frame.step.rows(), [&](int row, int thread) {
      try {
        float* out = frame[result][row];
        look_up.table->read_row(frame.step.tokens[row], frame.thread_scratch[thread], out);
        scale_row(out, look_up.scale, out, result.width);
      } catch (...) {
        errors[thread] = std::current_exception();
      }
    });
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
  };
}

}  // namespace edge0::cpu
