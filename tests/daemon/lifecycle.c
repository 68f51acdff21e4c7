// vyred as an administrator meets it: flags, the socket file, reloading and stopping.
#include "tests/daemon/fixture.h"

#include <sys/wait.h>

static void assert_vyred(const char *const *argv, int status, const char *words) {
    struct test_program program;
    char *output;
    test_program_start(&program, NULL, argv);
    ck_assert_int_eq(test_program_finish(&program, &output), status);
    ck_assert_msg(strstr(output, words), "%s", output);
    free(output);
}
#define ASSERT_VYRED(status, words, ...) \
    assert_vyred((const char *[]){VYRED_PATH, __VA_ARGS__, NULL}, status, words)

static void rewrite_config(const char *text) {
    FILE *file = fopen(vyred.config, "we");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

START_TEST(flags_are_checked) {
    ASSERT_VYRED(0, "--check-config", "--help");
    ASSERT_VYRED(0, "vyred 0.", "--version");
    ASSERT_VYRED(0, "   cpu, ", "--list-devices");
    ASSERT_VYRED(2, "'--sockt' is not an option", "--sockt", "x");
    ASSERT_VYRED(2, "'--socket' needs a value", "--socket");
    ASSERT_VYRED(2, "'stray' is not an option", "stray");
    ASSERT_VYRED(1, "cannot open the config", "--config", "/nonexistent/vyred.ini");
    ASSERT_VYRED(1, "cannot listen at", "--config", "/dev/null", "--socket", "/dev/null/a/b");
}
END_TEST

START_TEST(a_live_socket_is_refused_and_a_stale_one_replaced) {
    start(NULL, NULL);
    ASSERT_VYRED(1, "another daemon", "--config", vyred.config, "--socket", vyred.socket);
    ASSERT_VYRED(1, "not a socket", "--config", vyred.config, "--socket", vyred.log);
    vyre_disconnect(test_daemon_connect(&vyred));

    kill(vyred.pid, SIGKILL);
    waitpid(vyred.pid, NULL, 0);
    ck_assert_int_eq(access(vyred.socket, F_OK), 0);
    test_daemon_resume(&vyred, NULL);
    vyre_disconnect(test_daemon_connect(&vyred));
    test_daemon_halt(&vyred);
    ck_assert_int_ne(access(vyred.socket, F_OK), 0);
}
END_TEST

START_TEST(sighup_reloads_and_a_bad_file_changes_nothing) {
    start("[tenant default]\nmemory = 1MiB", NULL);
    new_buffer(client, 2 * MIB);
    ck_assert_status(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_QUOTA);

    rewrite_config("[daemon]\nmemory = 100MiB\n[tenant default]\nmemory = 50%\nweight = 7");
    ASSERT_VYRED(0, "is valid", "--check-config", "--config", vyred.config);
    kill(vyred.pid, SIGHUP);
    await_log("reloaded");
    ck_assert_int_eq(test_status_number(client, "tenants.0.memory_limit"), 50 * MIB);
    ck_assert_uint_eq(word_at(new_buffer(client, 2 * MIB), 0), 0);

    rewrite_config("[tenant default]\nweight = 2\nmemroy = 1G");
    ASSERT_VYRED(1, "vyred.ini:3:1: E_FILE", "--check-config", "--config", vyred.config);
    kill(vyred.pid, SIGHUP);
    await_log("keeping the old settings");
    await_log("Fix: Did you mean 'memory'?");
    ck_assert_int_eq(test_status_number(client, "tenants.0.weight"), 7);
}
END_TEST

START_TEST(tenants_follow_the_peers_credentials) {
    start("[daemon]\nadmin_group = 61002\n[tenant staff]\ngroup = 61100\nweight = 5\n"
          "priority = high",
          NULL);
    vyre_client *alice = connect_as(ALICE), *bob = connect_as(BOB), *other = connect_as(OUTSIDER);
    ck_assert_int_eq(test_status_number(alice, "tenants.0.weight"), 5);
    ck_assert_int_eq(test_status_number(alice, "tenants.0.connections"), 2);
    ck_assert_int_eq(test_status_number(other, "tenants.0.weight"), 1);
    ck_assert_int_eq(test_status_number(bob, "clients.3.id"), vyre_connection_id(other));
    ck_assert_ok(vyre_set_priority(alice, VYRE_PRIORITY_HIGH, &error));

    // A tenant whose section has gone falls back to the defaults.
    rewrite_config("");
    kill(vyred.pid, SIGHUP);
    await_log("reloaded");
    ck_assert_int_eq(test_status_number(alice, "tenants.0.weight"), 1);
    vyre_disconnect(alice);
    vyre_disconnect(bob);
    vyre_disconnect(other);
}
END_TEST

static bool has_unified_cgroup(void) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    bool found = false;
    for (char line[4096]; file && !found && fgets(line, sizeof line, file);)
        found = strncmp(line, "0::/", 4) == 0;
    if (file)
        fclose(file);
    return found;
}

START_TEST(a_cgroup_makes_a_tenant) {
    if (!has_unified_cgroup())
        return;
    start("[tenant nobody]\ncgroup = /no/such/group\nweight = 2\n"
          "[tenant anywhere]\ncgroup = /*\nsplit = cgroup\nweight = 3",
          NULL);
    char *json;
    ck_assert_ok(vyre_daemon_status(client, &json, &error));
    ck_assert_msg(strstr(json, "\"tenant\":\"anywhere:/"), "%s", json);
    free(json);
}
END_TEST

START_TEST(stopping_finishes_what_it_can_and_fails_the_rest) {
    start("[daemon]\ndrain_time = 1h", NULL);
    vyre_client *slow = test_daemon_connect(&vyred);
    vyre_job endless = run_on(load(slow, LONG_JOB), new_buffer(slow, 4));
    ck_assert_int_eq(test_status_number(slow, "connections"), 2);
    vyre_job quick = run_on(load(client, BUMP), new_buffer(client, 4));
    ck_assert_int_eq(test_status_number(client, "connections"), 2);
    kill(vyred.pid, SIGTERM);
    await_log("stopping");
    ck_assert_ok(vyre_wait(client, quick, VYRE_FOREVER, &error));
    ck_assert_status(vyre_wait(slow, endless, 0, &error), VYRE_E_TIMEOUT);

    test_daemon_halt(&vyred); // A second signal does not wait.
    ck_assert_refused(vyre_wait(slow, endless, VYRE_FOREVER, &error), VYRE_E_DISCONNECTED,
                      "stopped");
    vyre_disconnect(slow);
}
END_TEST

START_TEST(draining_takes_a_bounded_time) {
    start("[daemon]\ndrain_time = 50ms", NULL);
    vyre_job endless = run_on(load(client, LONG_JOB), new_buffer(client, 4));
    await_device_time("jobs.device_ns");
    test_daemon_halt(&vyred);
    ck_assert_status(vyre_wait(client, endless, VYRE_FOREVER, &error), VYRE_E_DISCONNECTED);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        flags_are_checked,
        a_live_socket_is_refused_and_a_stale_one_replaced,
        sighup_reloads_and_a_bad_file_changes_nothing,
        a_cgroup_makes_a_tenant,
        stopping_finishes_what_it_can_and_fails_the_rest,
        draining_takes_a_bounded_time,
        NULL,
    };
    const TTest *root_tests[] = {tenants_follow_the_peers_credentials, NULL};
    return with_root_tests(fixture_suite("life cycle", tests), root_tests);
}
