// GCC 12 crashes on a lambda that declares an array of a variable-length type.
#include <array>

namespace mesh {
std::array<double, 3> origin;

template <class T> void smooth(int width) {
  using Row = T[width];
  auto clear = [&] {
    Row row;
    row[0] = 1;
  };
  clear();
}

void step(int width) {
  smooth<double>(width);
}
}
