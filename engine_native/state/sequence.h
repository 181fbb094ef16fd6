#pragma once

#include <map>
#include <memory>
#include <vector>

#include "state/layout.h"
#include "state/page.h"

namespace edge0 {

// What the sequences of one model have in common.
struct PageSource {
  StateLayout layout;
  std::shared_ptr<Ledger> ledger;
  const Device& device;
  int checkpoints;  // the most in a sequence

  PageRef create(int kind) const;
};

// Some tokens, and the pages computed from them. A copy shares the pages until it writes to one.
//
// A sequence keeps the pages that it needs to go on from its position, from the start of its last
// step and from its checkpoints. With full attention those cover every earlier position too.
class Sequence : public std::enable_shared_from_this<Sequence> {
 public:
  // A page that a position needs. It depends on the tokens before `end`.
  struct Need {
    int kind, index, end;
  };

  explicit Sequence(std::shared_ptr<const PageSource> source);
  // From pages that were computed earlier, in the order of `needs(tokens.size())`.
  Sequence(std::shared_ptr<const PageSource> source, std::vector<int32_t> tokens,
           const std::vector<PageRef>& pages, int adapter = 0);

  static std::vector<Need> needs(const StateLayout& layout, int position);

  const PageSource& source() const { return *source_; }
  const std::vector<int32_t>& tokens() const { return tokens_; }
  // Which of its graph's adapters it is computed with, counted from 1; 0: none.
  int adapter() const { return adapter_; }
  int position() const { return tokens_.size(); }
  // Null if the sequence does not hold it.
  const PageRef& page(int kind, int index) const;

  // The nearest point, at or before `position`, from which the sequence can go on.
  int reachable(int position) const;
  int rewind(int position);
  // When there are too many, the earliest gives way, unless it is the one that is `lasting`.
  void checkpoint(bool lasting);

  // Gets sole hold of the pages that `rows` more tokens write. The start of the last step is
  // given up for them. Throws if the budget is short; the sequence then stays whole.
  void reserve(int rows);
  void advance(const std::vector<int32_t>& tokens);
  // Lets go of what only further steps need.
  void rest();

 private:
  friend size_t bytes_held(const std::vector<std::shared_ptr<Sequence>>& sequences);

  bool holds(int position) const;
  // Drops the pages that nothing needs, and returns one that no other sequence holds, if any.
  PageRef prune(int kind, PageRange also_needed = {});

  std::shared_ptr<const PageSource> source_;
  std::vector<int32_t> tokens_;
  std::vector<std::map<int, PageRef>> pages_;  // by kind, then by index
  std::vector<int> checkpoints_;               // ascending
  int adapter_ = 0;
  int lasting_ = 0;
  int step_start_ = 0;
};

using SequenceRef = std::shared_ptr<Sequence>;

// What their pages take in the ledger, each counted once.
size_t bytes_held(const std::vector<SequenceRef>& sequences);

}  // namespace edge0
