cmake_minimum_required(VERSION 3.25)
project(vyre VERSION 0.1.0 DESCRIPTION "One GPU, shared by many processes" LANGUAGES C)

option(VYRE_TESTS "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
# A project that fetches this one gets only libvyre-client, unless it asks for more.
string(COMPARE NOTEQUAL "${PROJECT_IS_TOP_LEVEL}" ON fetched)
option(VYRE_CLIENT_ONLY "Leave out the daemon, and so need no Vulkan" ${fetched})
option(VYRE_COMMAND "With VYRE_CLIENT_ONLY, keep vyre-client and libvyre-files, which need Jansson"
       ${PROJECT_IS_TOP_LEVEL})
set(VYRE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Layer.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(ir)
add_subdirectory(ops)
add_subdirectory(proto)
add_subdirectory(client)
if(NOT VYRE_CLIENT_ONLY)
    add_subdirectory(vulkan)
    add_subdirectory(daemon)
endif()
add_subdirectory(deploy)

if(VYRE_TESTS AND NOT VYRE_CLIENT_ONLY)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(examples)
endif()
