// The fixture that holds every family of a device to a list of cases. STROP_TEST_FAMILY restricts it to one family.
#pragma once

#include "kernels/case.hpp"
#include "support/sandbox.hpp"

namespace strop::test {

class Conformance : public DeviceTest {
 protected:
  void SetUp() override;

  /// For each problem, the built plans of each family that accepts it: the family's first choice, and `more` configs
  /// with the values that this test has tried least. At low effort there is instead one config that stays the same
  /// from problem to problem, which saves compilations. Otherwise every fourth problem has its last config specialised
  /// too.
  std::vector<std::vector<Plan>> sample(const std::vector<Problem>& problems, int more = 0);

  /// Runs each case twice on each sampled plan.
  void check(const std::vector<Case>& cases, int more = 0);
  void check(const Case& given, const std::vector<Plan>& plans);

  /// The same on those of these families that the device can run, which must take each case. Skips if there is none.
  void check_families(const std::vector<std::string>& names, const std::vector<Case>& cases, int more);

  /// From now on the vendors' families are left out.
  void only_native();

  /// From now on each sampled config is specialised, where it can be.
  void specialise_all() { specialises_all_ = true; }

  /// Fails unless this test has run each native family of the device for the operation, and each vendor family that
  /// offered a candidate.
  void expect_each_family_ran(const std::string& operation) const;

  /// These outlast a test, and with them the driver's context and the vendors' handles.
  static Device subject();
  static Device cpu();

 private:
  struct Tally {
    int offered = 0;
    int ran = 0;
    std::map<std::string, int> values;  ///< How often each `name=value` has been picked.
  };

  std::vector<Candidate> pick(const std::vector<Ranked>& ranking, int more);

  std::vector<FamilyInfo> families_;
  std::map<std::string, Tally> tallies_;
  bool specialises_all_ = false;
};

/// Where a failure's message starts: the candidate's name and the problem's key.
std::string describe(const Plan& plan);

}  // namespace strop::test
