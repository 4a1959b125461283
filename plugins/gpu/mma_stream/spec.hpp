#pragma once

#include "gpu/shared/stream_spec.hpp"
