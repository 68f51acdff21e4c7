add_library(vyre_test_scene STATIC scene.c raw.c)
target_link_libraries(vyre_test_scene PUBLIC vyre_test_daemon)

foreach(subject jobs library protocol death memory cache fairness faults publish handoff lifecycle)
    vyre_test(daemon_${subject} SOURCES ${subject}.c USES vyre_test_scene)
endforeach()
vyre_test(daemon_config SOURCES config.c USES vyre_daemon)
