# Configures a program that has Strop's sources in its own build. Building it would be a second build of the library.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

configure(tests/install/consumer subdirectory -DSTROP_DIRECTORY=${SOURCE})

# A repository of the sources as they are now, committed or not.
run(git init --quiet --bare --initial-branch=main strop.git)
set(git git --git-dir=${SCRATCH}/strop.git --work-tree=${SOURCE} -C ${SOURCE})
run(${git} add CMakeLists.txt cli cmake include plugins src)
run(${git} -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false -c core.hooksPath=none
  commit --quiet --message=Sources)
configure(tests/install/consumer fetched -DSTROP_REPOSITORY=file://${SCRATCH}/strop.git)
file(REMOVE_RECURSE ${SCRATCH})
