#pragma once

constexpr int twice(int value) { return 2 * value; }
