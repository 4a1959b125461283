// sums[i] = scale * (weights[0] * x[2i] + weights[1] * x[2i + 1]), in two launches.
#include "twice.h"

namespace steps {

template <class Element, int Chunk>
void weigh(Element* scratch, const Element* x, const Element* weights, long n) {
  for (long first = 0; first < n; first += Chunk) {
    for (long i = first; i < n && i < first + Chunk; ++i) scratch[i] = weights[i % 2] * x[i];
  }
}

}  // namespace steps

void add_pairs(T* sums, const T* scratch, T scale, long n) {
  static_assert(STAGING_OFFSET > 0, "the compiler's options arrive");
  for (int i = 0; twice(i) < n; ++i) sums[i] = scale * (scratch[twice(i)] + scratch[twice(i) + 1]);
}
