#pragma once

#include <cstdint>
#include <string>

namespace edge0 {

inline bool begins_character(char byte) { return (byte & 0xC0) != 0x80; }

inline void append_utf8(uint32_t code, std::string& text) {
  constexpr uint8_t kFirstByte[] = {0x00, 0xC0, 0xE0, 0xF0};
  const int more_bytes = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(kFirstByte[more_bytes] | code >> 6 * more_bytes);
  for (int left = more_bytes - 1; left >= 0; --left) {
    text += static_cast<char>(0x80 | (code >> 6 * left & 0x3F));
  }
}

}  // namespace edge0
