#pragma once

namespace edge0 {

// What some threads of this machine achieve when they do nothing else.
struct MachineLimits {
  double bytes_read_per_second;
  double byte_products_per_second;
};

// Takes about a second, and 512 MiB outside any ledger.
MachineLimits measure_limits(int threads);

}  // namespace edge0
