// Strop's whole C++ interface.
#pragma once

#include "strop/context.hpp"
#include "strop/conv.hpp"
#include "strop/error.hpp"
#include "strop/gemm.hpp"
#include "strop/names.hpp"
