// The config file, as people type it and mistype it, and whom its sections match.
#include "daemon/server/state/tenant.h"
#include "ir/base/math.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GIB (UINT64_C(1) << 30)

static vyre_status load_bytes(const char *bytes, size_t size, struct config *config,
                              struct vyre_error *error) {
    int fd = memfd_create("config", 0);
    ck_assert_int_eq(write(fd, bytes, size), (ssize_t)size);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    vyre_status status = config_load(path, config, error);
    close(fd);
    return status;
}

static struct config load(const char *text) {
    struct config config;
    struct vyre_error error;
    ck_assert_msg(!load_bytes(text, strlen(text), &config, &error), "%u: %s", error.line,
                  error.cause);
    return config;
}

static const char *const spellings[] = {
    "[daemon]\ncache_size = 1GiB\n# A comment.\nmemory = 90%\n\n"
    "[tenant default]\nmemory = 8GiB\nweight = 1\ntime_limit = 1500ms\n\n"
    "[tenant search]\nuser = root\nmemory = 20GiB\nweight = 4\npriority = high\n",

    "\xef\xbb\xbf[Daemon]\r\n\tCache-Size=1 g ; why\r\n   MEMORY : 90 % # why\r\n"
    "[ Tenant  \"search\" ] # why\r\n  user = 'root'\r\n  Memory = 20G\r\n  weight = 4\r\n"
    "  priority = HIGH\r\n[TENANT Default]\r\nmemory = 8192 mib\r\ntime limit = 1.5 s",

    "# Old line ends, and no-break "
    "spaces.\r[daemon]\rcache_size\u00a0=\u00a01\u00a0GiB\rmemory=90%\r"
    "[tenant default]\rmemory=8G\rtime_limit=1.5s\r"
    "[tenant\u00a0search]\ruser=root\rmemory=20G\rweight=4\rpriority=high\r",
};

START_TEST(every_spelling_means_the_same) {
    struct config config = load(spellings[_i]);
    ck_assert_uint_eq(config.cache_bytes, GIB);
    ck_assert_double_eq(config.memory.percent, 90);
    ck_assert_uint_eq(config.defaults.memory.bytes, 8 * GIB);
    ck_assert_uint_eq(config.tenants.count, 1);
    const struct tenant_section *search = &config.tenants.items[0];
    ck_assert_str_eq(search->name, "search");
    ck_assert_str_eq(search->users.items[0], "root");
    ck_assert_uint_eq(search->memory.bytes, 20 * GIB);
    ck_assert(search->weight == 4 && search->priority == WIRE_PRIORITY_HIGH);
    ck_assert_uint_eq(search->time_limit_ns, 1500000000); // From the default section.
    config_free(&config);
}
END_TEST

START_TEST(clocks_are_held_unless_the_file_says_no) {
    const char *const texts[] = {"", "[daemon]\nhold_clocks = yes", "[daemon]\nHold-Clocks = No"};
    for (size_t i = 0; i < VYRE_LEN(texts); i++) {
        struct config config = load(texts[i]);
        ck_assert_uint_eq(config.hold_clocks, i < 2 ? SWITCH_YES : SWITCH_NO);
        config_free(&config);
    }
}
END_TEST

START_TEST(a_zero_is_told_apart_from_the_default) {
    struct config config = load("");
    ck_assert(!config.swap.is_set && !config.host_memory.is_set);
    config_free(&config);
    const char *const texts[] = {"[daemon]\nswap = 0", "[daemon]\nswap = 0 %", "[daemon]\nswap=0G"};
    for (size_t i = 0; i < VYRE_LEN(texts); i++) {
        config = load(texts[i]);
        ck_assert(config.swap.is_set && !config.swap.bytes && !config.swap.percent);
        config_free(&config);
    }

    config = load("[daemon]\nswap = 2GiB\nHost Memory = 12.5%\n[tenant root]\n"
                  "[tenant b]\nuser = 7\nresident = 0\n[tenant default]\nresident = 10%");
    ck_assert_uint_eq(config.swap.bytes, 2 * GIB);
    ck_assert_double_eq(config.host_memory.percent, 12.5);
    ck_assert_double_eq(config.tenants.items[0].resident.percent, 10);
    ck_assert_double_eq(config.tenants.items[1].resident.percent, 0);
    config_free(&config);
}
END_TEST

static const struct mistake {
    const char *text;
    unsigned line;
    const char *words;
} mistakes[] = {
    {"[daemon]\n\ncache_sise = 1G", 3, "Did you mean 'cache_size'?"},
    {"[tenant a]\nWIEGHT = 2", 2, "Did you mean 'weight'?"},
    {"[daemon]\nweight = 2", 2, "Move it under [tenant default]"},
    {"[daemon]\nhold_clocks = false", 2, "Give it yes or no"},
    {"# x\n[deamon]", 2, "Did you mean [daemon]?"},
    {"[tennant a]\nweight = 2", 1, "[tenant NAME]"},
    {"[tenant]", 1, "[tenant NAME]"},
    {"[daemon", 1, "not closed"},
    {"memory = 1G", 1, "outside any section"},
    {"[daemon]\nmemory\nmemory = x", 2, "not a setting"},
    {"[tenant a]\npriority = hihg", 2, "Did you mean 'high'?"},
    {"[tenant a]\nmemory = 8 gigs", 2, "such as 8GiB"},
    {"[tenant a]\nmemory = 8", 2, "64KiB or more"},
    {"[tenant a]\nmemory = -1G", 2, "memory cannot be '-1G'"},
    {"[tenant a]\nmemory = 99999999999T", 2, "cannot be"},
    {"[tenant a]\nmemory = 101%", 2, "cannot be"},
    {"[tenant a]\nmemory =", 2, "cannot be ''"},
    {"[tenant a]\nweight = 0", 2, "from 1 to 10000"},
    {"[tenant a]\nweight = 1.5", 2, "whole number"},
    {"[tenant a]\ntime_limit = 500", 2, "such as 500ms"},
    {"[tenant a]\ncgroup = search.service", 2, "from the root"},
    {"[tenant default]\nuser = root", 2, "everyone else"},
    {"[daemon]\nsocket_mode = 0888", 2, "octal"},
    {"[daemon]\nsocket_group = a, b", 2, "one group"},
    {"[tenant a]\nmemory = 0%", 2, "cannot be"},
    {"[daemon]\nmemory = 0", 2, "cannot be"},
    {"[daemon]\nhost_memory = 0", 2, "cannot be"},
    {"[daemon]\nswap = 50", 2, "such as 50%"},
    {"[daemon]\nswap = off", 2, "0 for none"},
    {"[daemon]\nswap = 101%", 2, "cannot be"},
    {"[daemon]\nresident = 1G", 2, "Move it under [tenant default]"},
    {"[tenant a]\nswap = 1G", 2, "Move it under [daemon]"},
};

START_TEST(a_mistake_is_placed_and_explained) {
    const struct mistake *mistake = &mistakes[_i];
    struct config config;
    struct vyre_error error;
    ck_assert_int_eq(load_bytes(mistake->text, strlen(mistake->text), &config, &error),
                     VYRE_E_FILE);
    char text[1024];
    vyre_error_format(&error, "file", text, sizeof text);
    ck_assert_msg(error.line == mistake->line && strstr(text, mistake->words), "%s", text);
}
END_TEST

START_TEST(what_is_no_config_is_refused) {
    struct config config;
    struct vyre_error error;
    ck_assert_int_eq(load_bytes("\xff\xfe[\0d\0", 6, &config, &error), VYRE_E_FILE);
    ck_assert_ptr_nonnull(strstr(error.fix, "UTF-8"));
    ck_assert_int_eq(config_load("/", &config, &error), VYRE_E_FILE);

    char line[5000];
    memset(line, '#', sizeof line);
    ck_assert_int_eq(load_bytes(line, sizeof line, &config, &error), VYRE_E_LIMIT);
    ck_assert_int_eq(load_bytes(line, 1000, &config, &error), VYRE_OK); // A long comment is fine.
    config_free(&config);
}
END_TEST

START_TEST(the_first_section_that_matches_wins) {
    struct config config = load("[tenant both]\nuser = 7, 8\nuser = 9\ngroup = 50\n"
                                "[tenant jobs]\ncgroup = /slurm/job_*/ /system.slice/a.service\n"
                                "[tenant root]\n");
    const struct {
        struct peer peer;
        const char *cgroup, *section, *matched;
    } cases[] = {
        {{.uid = 9, .gid = 50}, "/slurm/job_1", "both", "/slurm/job_1"},
        {{.uid = 7, .groups = {(gid_t[]){3, 50}, 2}}, "", "both", ""},
        {{.uid = 7, .gid = 51}, "", "default", ""},
        {{.uid = 1}, "/slurm/job_12/step_0/task", "jobs", "/slurm/job_12"},
        {{.uid = 1}, "/system.slice/a.service", "jobs", "/system.slice/a.service"},
        {{.uid = 1}, "/system.slice/a.service2", "default", "/system.slice/a.service2"},
        {{.uid = 1}, "/user/slurm/job_1", "default", "/user/slurm/job_1"},
        {{.user = "root"}, "/", "root", "/"},
    };
    for (size_t i = 0; i < VYRE_LEN(cases); i++) {
        struct peer peer = cases[i].peer;
        peer.user = peer.user ? peer.user : "someone";
        char path[64];
        snprintf(path, sizeof path, "%s", cases[i].cgroup);
        ck_assert_str_eq(section_for(&config, &peer, path)->name, cases[i].section);
        ck_assert_str_eq(path, cases[i].matched);
    }
    config_free(&config);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("config");
    TCase *tests = tcase_create("all");
    tcase_add_loop_test(tests, every_spelling_means_the_same, 0, VYRE_LEN(spellings));
    tcase_add_test(tests, clocks_are_held_unless_the_file_says_no);
    tcase_add_test(tests, a_zero_is_told_apart_from_the_default);
    tcase_add_loop_test(tests, a_mistake_is_placed_and_explained, 0, VYRE_LEN(mistakes));
    tcase_add_test(tests, what_is_no_config_is_refused);
    tcase_add_test(tests, the_first_section_that_matches_wins);
    suite_add_tcase(suite, tests);
    return suite;
}
