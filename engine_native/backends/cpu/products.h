// Matrix products, spread over the pool by output.
#pragma once

#include <vector>

#include "backends/cpu/node.h"

namespace edge0::cpu {

// Rows of floats in the encodings that some weight tensors multiply with. Tensors that want the
// same encoding share it.
class EncodedRows {
 public:
  // A row can be encoded in parts that begin at multiples of this, the longest block.
  static constexpr int kPieceColumns = 256;

  EncodedRows(Planner& planner, const std::vector<TensorRef>& consumers, int most_rows);

  void encode_part(const Frame& frame, const float* values, int row, int first, int end) const;
  void encode(const Frame& frame, Rows<float> values, int count) const;
  Rows<std::byte> for_consumer(const Frame& frame, int consumer) const {
    return encodings_[encoding_of_[consumer]].place.in(frame.scratch);
  }

 private:
  struct Encoding {
    ggml_from_float_t encode;
    size_t piece_bytes;
    Place<std::byte> place;
  };

  int columns_;
  std::vector<Encoding> encodings_;
  std::vector<int> encoding_of_;  // by consumer
};

// outputs[i] = weights * inputs[i], for i < count
struct Product {
  const Tensor* shape;  // of the weights: a matrix, or a stack that they are one of
  const std::byte* weights;
  Rows<std::byte> inputs;
  Rows<float> outputs;
  int count;
};

// Other work, which is done in the same round of the pool.
struct SideTasks {
  int count = 0;
  std::function<void(int task, std::byte* thread_scratch)> run{};
};

void multiply(const Frame& frame, const std::vector<Product>& products,
              const SideTasks& beside = {});

}  // namespace edge0::cpu
