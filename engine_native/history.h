#pragma once

#include <vector>

namespace edge0 {

// How far a token sequence has been computed, and to which earlier positions it can go back.
//
// Attention state can be cut anywhere. Recurrent state cannot, so it exists in a few versions. A
// step reads one and writes another, which leaves the sequence whole if the step is abandoned, and
// a checkpoint is a version that steps leave alone.
class History {
 public:
  // No versions: the model has no recurrent state.
  explicit History(int versions) : versions_(versions) {}

  int position() const { return position_; }
  int reachable(int position) const;
  int rewind(int position);
  void checkpoint();

  // The version that holds the present position. At position 0 its content means zeros.
  int current_version() const { return current_; }
  // Gives up the least useful version, for a step to write to.
  int take_version();
  void advance(int tokens, int written_version);

 private:
  struct Version {
    int position = 0;  // 0: it holds nothing
    bool kept = false;
  };

  int position_ = 0;
  int current_ = 0;
  std::vector<Version> versions_;
};

}  // namespace edge0
