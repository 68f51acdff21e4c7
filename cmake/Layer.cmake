# Compiler settings for the whole project, and vyre_layer(), which declares one of its parts.

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wvla -Wundef -Wno-missing-field-initializers -Wno-format-truncation -Wno-unknown-warning-option)
if(SKBUILD OR NOT PROJECT_IS_TOP_LEVEL)
    # A newer compiler's new warnings must not stop pip, or a project that fetches this one.
    add_compile_options(-Wno-error)
endif()
if(VYRE_SANITIZE)
    add_compile_options(-fsanitize=${VYRE_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${VYRE_SANITIZE})
endif()
# Clang lacks GCC's own macros for these.
if(VYRE_SANITIZE MATCHES address)
    add_compile_definitions(VYRE_SANITIZE_ADDRESS)
elseif(VYRE_SANITIZE MATCHES thread)
    add_compile_definitions(VYRE_SANITIZE_THREAD)
endif()

# vyre_headers(TARGET PRIVATE|PUBLIC|INTERFACE glob...)
#
# Lets a target, those that link it, or both include these headers by their path from the root, as
# "ir/program.h". The root itself is not on the include path, so no other header can be reached.
function(vyre_headers target scope)
    set(view ${PROJECT_BINARY_DIR}/layers/${target}/${scope})
    file(REMOVE_RECURSE ${view})
    file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${ARGN})
    foreach(header ${headers})
        cmake_path(GET header PARENT_PATH folder)
        file(MAKE_DIRECTORY ${view}/${folder})
        file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${view}/${header} SYMBOLIC)
    endforeach()
    target_include_directories(${target} ${scope} ${view})
endfunction()

# vyre_layer(NAME SOURCES glob... [INTERFACE header...] [USES target...])
#
# Makes the static library vyre_NAME, from the sources and the headers that the same globs match with
# ".h" for ".c". It sees only its own headers and those of the layers that it USES, so an include
# against the direction of the dependencies does not compile. Other layers see all its headers, or
# only those after INTERFACE.
function(vyre_layer name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;INTERFACE;USES")
    file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
    add_library(vyre_${name} STATIC ${sources})
    target_link_libraries(vyre_${name} PUBLIC ${arg_USES})
    # The layers define the calls that <vyre/arguments.h> would make macros.
    target_compile_definitions(vyre_${name} PRIVATE VYRE_UNCHECKED)

    list(TRANSFORM arg_SOURCES REPLACE "\\.c$" ".h" OUTPUT_VARIABLE headers)
    if(arg_INTERFACE)
        vyre_headers(vyre_${name} PRIVATE ${headers})
        vyre_headers(vyre_${name} INTERFACE ${arg_INTERFACE})
    else()
        vyre_headers(vyre_${name} PUBLIC ${headers})
    endif()
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
        target_include_directories(vyre_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
    endif()
endfunction()
