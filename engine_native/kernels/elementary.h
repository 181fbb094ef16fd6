// Elementary functions that give the same bits everywhere, which those of C libraries do not.
// They use only arithmetic that IEEE 754 fixes, and are good to about 1e-14.
#pragma once

namespace edge0::elementary {

double exp(double x);
double log(double x);
double sigmoid(double x);
// log(1 + exp(x))
double softplus(double x);

struct Turn {
  double cosine, sine;
};
// For angles up to 1e8 radians. Beyond that it loses accuracy.
Turn turn(double angle);

}  // namespace edge0::elementary
