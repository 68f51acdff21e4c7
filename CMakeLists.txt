cmake_minimum_required(VERSION 3.25)
project(vyre VERSION 0.1.0 DESCRIPTION "One GPU, shared by many processes" LANGUAGES C)

option(VYRE_TESTS "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
option(VYRE_CLIENT_ONLY "Build only libvyre-client, which needs no Vulkan" OFF)
set(VYRE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Layer.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(ir)
add_subdirectory(ops)
add_subdirectory(proto)
add_subdirectory(client)
if(VYRE_CLIENT_ONLY)
    return()
endif()

add_subdirectory(vulkan)
add_subdirectory(daemon)

if(VYRE_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(examples)
endif()
