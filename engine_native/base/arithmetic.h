#pragma once

namespace edge0 {

template <class T, class Unit>
constexpr T divide_up(T value, Unit unit) {
  return (value + unit - 1) / unit;
}

template <class T, class Unit>
constexpr T round_up(T value, Unit unit) {
  return divide_up(value, unit) * unit;
}

}  // namespace edge0
