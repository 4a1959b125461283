#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "strop/error.hpp"

namespace strop::test {

inline testing::AssertionResult has_words(std::string_view text, std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    if (text.find(word) == std::string_view::npos) {
      return testing::AssertionFailure() << "'" << word << "' is not in: " << text;
    }
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult throws(const std::function<void()>& body, ErrorCode code,
                                       std::initializer_list<std::string_view> words) {
  try {
    body();
  } catch (const Error& error) {
    if (error.code() == code) return has_words(error.what(), words);
    return testing::AssertionFailure() << "the code is " << static_cast<int>(error.code()) << " and not "
                                       << static_cast<int>(code) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace strop::test

/// EXPECT_ERROR(context.device("tpu"), invalid_argument, "no device", "tpu"): the expression throws a strop::Error of
/// this code, whose message has each of these words.
#define EXPECT_ERROR(expression, code, ...) \
  EXPECT_TRUE(strop::test::throws([&] { static_cast<void>(expression); }, strop::ErrorCode::code, {__VA_ARGS__}))

/// The text has each of these words.
#define EXPECT_WORDS(text, ...) EXPECT_TRUE(strop::test::has_words(text, {__VA_ARGS__}))
