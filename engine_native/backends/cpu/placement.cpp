#include "backends/cpu/placement.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

namespace edge0::cpu {
namespace {

using Streamed = Placement::Streamed;
using UseCounts = std::unordered_map<TensorRef, int>;

constexpr double kGoldenRatio = 1.618033988749895;

// Those of the operations that could do without them in memory.
std::vector<TensorRef> large_weights(const Operation& operation) {
  std::vector<TensorRef> all;
  if (const auto* embed = std::get_if<op::Embed>(&operation.kind)) {
    all = {embed->table};
  } else if (const auto* mlp = std::get_if<op::Mlp>(&operation.kind)) {
    all = {mlp->weights.gate, mlp->weights.up, mlp->weights.down};
  } else if (const auto* linear = std::get_if<op::Linear>(&operation.kind)) {
    for (const Projection& projection : linear->projections) all.push_back(projection.weight);
  }
  return all;
}

// The largest go first, so that the buffers' size is settled at once. Those of about one size go in
// an order whose every beginning is spread evenly over the layers, so that reads overlap computing.
void sort_by_preference(std::vector<Streamed>& candidates) {
  std::unordered_map<int, int> count_by_size;
  std::unordered_map<int, std::pair<int, double>> ranks;  // by operation
  for (const Streamed& each : candidates) {
    const int size = std::ilogb(each.bytes());
    ranks[each.operation] = {-size, std::fmod(count_by_size[size]++ * kGoldenRatio, 1)};
  }
  std::sort(candidates.begin(), candidates.end(), [&](const Streamed& a, const Streamed& b) {
    return ranks[a.operation] < ranks[b.operation];
  });
}

// The last matrix is left out: the output's is so large that its buffer would take all that it
// frees.
std::vector<Streamed> choose_streamed(const Graph& graph, const UseCounts& uses, size_t bytes) {
  std::vector<Streamed> candidates;
  const auto& operations = graph.operations();
  const auto last = std::find_if(operations.rbegin(), operations.rend(), [](const Operation& each) {
    return !large_weights(each).empty();
  });
  for (const Operation& operation : operations) {
    if (operation.inputs.empty() || (last != operations.rend() && &operation == &*last)) continue;
    const std::vector<TensorRef> matrices = large_weights(operation);
    const auto stays = [&](const TensorRef& matrix) {
      return uses.at(matrix) > 1 || matrix->in_strips;  // strips are not as the file has them
    };
    if (matrices.empty() || std::any_of(matrices.begin(), matrices.end(), stays)) continue;
    candidates.push_back({graph.index_of(operation), matrices});
  }
  sort_by_preference(candidates);
  size_t count = 0;
  for (size_t taken = 0; taken < bytes && count < candidates.size(); ++count) {
    taken += candidates[count].bytes();
  }
  candidates.resize(count > Placement::kStreamBuffers ? count : 0);  // or they would free nothing
  std::sort(candidates.begin(), candidates.end(),
            [](const Streamed& a, const Streamed& b) { return a.operation < b.operation; });
  return candidates;
}

}  // namespace

size_t Streamed::bytes() const {
  size_t total = 0;
  for (const TensorRef& matrix : matrices) total += matrix->size;
  return total;
}

Placement::Placement(const Graph& graph, const ModelOptions& options)
    : resident(graph.dense_weights()) {
  if (!options.table_in_file && options.streamed_bytes == 0) return;
  UseCounts uses;
  for (const Operation& operation : graph.operations()) {
    for (const TensorRef& tensor : large_weights(operation)) ++uses[tensor];
  }
  for (const Operation& operation : graph.operations()) {
    const auto* embed = std::get_if<op::Embed>(&operation.kind);
    if (options.table_in_file && embed && uses[embed->table] == 1) table_in_file = embed->table;
  }
  streamed = choose_streamed(graph, uses, options.streamed_bytes);

  std::unordered_set<TensorRef> in_file{table_in_file};
  for (const Streamed& each : streamed) in_file.insert(each.matrices.begin(), each.matrices.end());
  const auto is_in_file = [&](const TensorRef& tensor) { return in_file.count(tensor) > 0; };
  resident.erase(std::remove_if(resident.begin(), resident.end(), is_in_file), resident.end());
}

size_t Placement::streamed_bytes() const {
  size_t total = 0;
  for (const Streamed& each : streamed) total += each.bytes();
  return total;
}

}  // namespace edge0::cpu
