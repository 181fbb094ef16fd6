// A product for each head, all in one round of the pool.
#include "backends/cpu/products.h"

namespace edge0::cpu {

Node lower(const op::HeadLinear& linear, const Operation& operation, Planner& planner) {
  const Value x = operation.inputs[0], result = operation.results[0];
  const TensorRef stack = linear.stack;
  const int columns = stack->extent(0), size = stack->extent(1), heads = stack->extent(2);
  const EncodedRows encoded(planner, {stack}, planner.most_rows(x) * heads);
  return [=](const Frame& frame) {
    const int rows = frame.rows(x);
    frame.for_rows(rows, [&](int row) {
      for (int head = 0; head < heads; ++head) {
        encoded.encode_part(frame, frame[x][row] + head * columns, head * rows + row, 0, columns);
      }
    });
    std::vector<Product> products;
    for (int head = 0; head < heads; ++head) {
      const Rows<float> outputs{frame[result].base + head * size, frame[result].stride};
      products.push_back({stack.get(), frame.weights.data(stack) + head * stack->matrix_bytes(),
                          encoded.for_consumer(frame, 0).from(head * rows), outputs, rows});
    }
    multiply(frame, products);
  };
}

}  // namespace edge0::cpu
