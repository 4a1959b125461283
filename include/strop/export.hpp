#pragma once

/// Marks what libstrop exports; everything else is hidden.
#define STROP_API __attribute__((visibility("default")))
