// Which keys a query of attention sees, apart from its mask. It includes only what device code can share.
#pragma once

namespace strop::plugin {

struct KeyRange {
  int begin, end;
};

struct Band {
  int queries;
  int behind, ahead;  ///< How many keys a query sees on each side of its own place.
  int from_end;       ///< 1 if the last query's place is that of the last key, and 0 if the first's is the first.

  /// Of a sequence with `length` keys. Both ends only grow with the query, and lie between 0 and `length`.
  constexpr KeyRange keys_of(int query, int length) const {
    const int place = query + from_end * (length - queries);
    const auto within = [length](int key) { return key < 0 ? 0 : key > length ? length : key; };
    return {within(place - behind), within(place + ahead + 1)};
  }
};

/// A length that is given on the device may be anything.
constexpr int length_within(long long given, int keys) {
  return given < 0 ? 0 : given > keys ? keys : static_cast<int>(given);
}

}  // namespace strop::plugin
