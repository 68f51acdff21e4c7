# A sanitizer's programs are not for carrying elsewhere.
if(NOT VYRE_SANITIZE)
    vyre_pytest(gpu_bundle ${CMAKE_CURRENT_SOURCE_DIR})
endif()
