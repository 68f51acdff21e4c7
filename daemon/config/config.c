// Reads the config file's lines and sections, as people really type and save them.
#include "daemon/config/config.h"

#include "daemon/config/keys.h"
#include "daemon/config/shadow.h"
#include "daemon/log/log.h"
#include "ir/base/fail.h"
#include "ir/base/map.h"
#include "ir/base/nearest.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <string.h>

#define SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { LONGEST_LINE = 4096, MOST_LINES = 100000 };

struct config_parser {
    FILE *file;
    struct config *config;
    unsigned line;
    bool in_section;
    struct tenant_section *tenant; // NULL in [daemon].
    struct vyre_map lines;         // The line on which each key of each section was last set.
    struct vyre_error error;
};

static char *trim(char *text) {
    text += strspn(text, SPACE);
    for (size_t end = strlen(text); end && strchr(SPACE, text[end - 1]);)
        text[--end] = '\0';
    return text;
}

static char *unquote(char *text) {
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

// --- Sections

static struct tenant_section *tenant_named(struct config *config, const char *name) {
    if (strcasecmp(name, "default") == 0)
        return &config->defaults;
    for (uint32_t i = 0; i < config->tenants.count; i++)
        if (strcmp(config->tenants.items[i].name, name) == 0)
            return &config->tenants.items[i];
    struct tenant_section section = {.name = vyre_arena_string(&config->arena, name)};
    if (!section.name || !VYRE_PUSH(&config->arena, &config->tenants, section))
        return NULL;
    return &config->tenants.items[config->tenants.count - 1];
}

static vyre_status open_section(struct config_parser *p, char *header) {
    size_t length = strlen(header);
    if (header[length - 1] != ']')
        return vyre_fail(&p->error, VYRE_E_FILE, "End the line with ']'.",
                         "the section header '%s' is not closed", header);
    header[length - 1] = '\0';
    char *kind = trim(header + 1), *name = kind + strcspn(kind, SPACE);
    if (*name)
        *name++ = '\0';
    name = unquote(trim(name));

    p->in_section = true;
    p->tenant = NULL;
    if (strcasecmp(kind, "daemon") == 0 && !*name)
        return VYRE_OK;
    if (strcasecmp(kind, "tenant") == 0 && *name) {
        p->tenant = tenant_named(p->config, name);
        return p->tenant ? VYRE_OK : vyre_out_of_memory(&p->error);
    }
    const char *daemon = "daemon";
    struct vyre_nearest nearest = {.wanted = kind};
    vyre_nearest_offer(&nearest, "tenant");
    vyre_nearest_offer(&nearest, daemon);
    return vyre_fail(&p->error, VYRE_E_FILE,
                     nearest.best == daemon ? "Did you mean [daemon]?"
                                            : "Did you mean [tenant NAME] or [tenant default]?",
                     "there is no section [%s%s%s]", kind, *name ? " " : "", name);
}

// --- Lines

// A comment starts a line, or follows a space.
static void cut_comment(char *line) {
    for (char *c = line; *c; c++)
        if ((*c == '#' || *c == ';') && (c == line || strchr(SPACE, c[-1]))) {
            *c = '\0';
            return;
        }
}

// Reads any system's line ending as '\n', and a no-break space (common in pasted text) as ' '.
static int read_character(FILE *file) {
    int c = getc(file);
    if (c != '\r' && c != 0xc2)
        return c;
    int next = getc(file);
    if (c == 0xc2 && next == 0xa0)
        return ' ';
    if (c != '\r' || next != '\n')
        ungetc(next, file);
    return c == '\r' ? '\n' : c;
}

// Returns false at the end of the file, or after setting the parser's error.
static bool read_line(struct config_parser *p, char *line) {
    size_t length = 0;
    int c;
    while ((c = read_character(p->file)) != EOF && c != '\n' && c != '\0' &&
           length + 1 < LONGEST_LINE)
        line[length++] = (char)c;
    line[length] = '\0';
    p->line++;
    if (ferror(p->file))
        vyre_fail(&p->error, VYRE_E_FILE, "Name a file that vyred can read.",
                  "cannot read the config: %s", strerror(errno));
    else if (c == '\0')
        vyre_fail(&p->error, VYRE_E_FILE, "Save it as UTF-8.", "the config is not UTF-8 text");
    else if ((c != EOF && c != '\n') || p->line > MOST_LINES)
        vyre_fail(&p->error, VYRE_E_LIMIT, "Shorten it.",
                  "the config may have %d lines of %d bytes", MOST_LINES, LONGEST_LINE - 1);
    return !p->error.code && (c != EOF || length);
}

// Gives inih the next line without its indentation, which inih would take for a continuation.
// Section headers are handled here, because inih reports a section only when a key follows it.
static char *feed_line(char *out, int size, void *context) {
    struct config_parser *p = context;
    char raw[LONGEST_LINE] = "", *line = raw;
    if (p->error.code || !read_line(p, raw))
        return NULL;
    vyre_append(&p->config->text, "%s\n", raw);
    if (p->config->text.failed)
        vyre_out_of_memory(&p->error);
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    cut_comment(line);
    line = trim(line);
    if (*line == '[') {
        open_section(p, line);
        *line = '\0';
    }
    if (snprintf(out, (size_t)size, "%s\n", line) >= size)
        vyre_fail(&p->error, VYRE_E_LIMIT, "Give the key again on another line, to add to a list.",
                  "a setting may have %d bytes", size - 2);
    return p->error.code ? NULL : out;
}

static void warn_if_repeated(struct config_parser *p, const char *key) {
    char id[2 * LONGEST_LINE];
    int length = snprintf(id, sizeof id, "%s %s", key, p->tenant ? p->tenant->name : "");
    for (size_t i = 0; key[i]; i++)
        id[i] = (char)tolower((unsigned char)key[i]);
    uint32_t *line = vyre_map_at(&p->lines, &p->config->arena, id, (size_t)length);
    if (!line) {
        vyre_out_of_memory(&p->error);
        return;
    }
    if (*line)
        log_warning("'%s' on line %u of the config has no effect, because line %u sets it again. "
                    "Remove one of them",
                    key, *line, p->line);
    *line = p->line;
}

static int take_setting(void *context, const char *section, const char *name, const char *value) {
    (void)section;
    struct config_parser *p = context;
    char key[64], text[LONGEST_LINE];
    snprintf(key, sizeof key, "%s", name);
    snprintf(text, sizeof text, "%s", value);
    for (char *gap; (gap = strpbrk(key, "- "));)
        *gap = '_';

    struct tenant_section *tenant = p->tenant;
    if (!p->in_section)
        vyre_fail(&p->error, VYRE_E_FILE, "Put it under [daemon] or [tenant default].",
                  "'%s' is outside any section", name);
    else if (!config_set(p->config, tenant, key, unquote(text), &p->error) &&
             tenant == &p->config->defaults &&
             (tenant->users.count || tenant->groups.count || tenant->cgroups.count))
        vyre_fail(&p->error, VYRE_E_FILE, "Give those a [tenant NAME] section of their own.",
                  "[tenant default] is for everyone else, so it has no '%s'", name);
    if (!p->error.code && !config_key_is_list(key))
        warn_if_repeated(p, key);
    return 1;
}

// --- The whole file

static vyre_status inherit(struct config *config, struct tenant_section *section,
                           struct vyre_error *error) {
    const struct tenant_section *defaults = &config->defaults;
    section->memory = section->memory.is_set ? section->memory : defaults->memory;
    section->resident = section->resident.is_set ? section->resident : defaults->resident;
    section->weight = section->weight ? section->weight : defaults->weight;
    section->priority = section->priority ? section->priority : defaults->priority;
    section->queue_depth = section->queue_depth ? section->queue_depth : defaults->queue_depth;
    section->connections = section->connections ? section->connections : defaults->connections;
    if (!section->shared_buffers)
        section->shared_buffers = defaults->shared_buffers;
    if (!section->time_limit_ns)
        section->time_limit_ns = defaults->time_limit_ns;
    if (section->users.count || section->groups.count || section->cgroups.count)
        return VYRE_OK;
    // A section that names no user, group or cgroup applies to the user with the section's name.
    return config_set(config, section, "user", section->name, error);
}

static const struct config default_settings = {
    .cache_bytes = CONFIG_UNSET,
    .client_spin_ns = CONFIG_UNSET,
    .drain_ns = UINT64_C(3000000000),
    .idle_exit_ns = CONFIG_UNSET,
    .socket.mode = CONFIG_UNSET,
    .hold_clocks = SWITCH_YES,
    .defaults = {.name = "default",
                 .split = SPLIT_USER,
                 .weight = 1,
                 .priority = WIRE_PRIORITY_NORMAL,
                 .queue_depth = 4096,
                 .connections = 4096},
};

vyre_status config_read(FILE *file, struct config *config, struct vyre_error *error) {
    *config = default_settings;
    struct config_parser p = {.file = file, .config = config};
    int bad_line = ini_parse_stream(feed_line, &p, take_setting, &p);
    if (bad_line > 0) {
        vyre_fail(&p.error, VYRE_E_FILE, "Write 'key = value', '[section]' or '# a comment'.",
                  "this line is not a setting");
        p.line = (unsigned)bad_line;
    }
    p.error.line = p.line;
    p.error.column = 1;
    for (uint32_t i = 0; i < config->tenants.count && !p.error.code; i++)
        inherit(config, &config->tenants.items[i], &p.error);
    if (!p.error.code && !warn_of_shadowed_sections(config))
        vyre_out_of_memory(&p.error);
    if (!p.error.code)
        return VYRE_OK;
    config_free(config);
    return vyre_pass_on(error, &p.error);
}

vyre_status config_load(const char *path, struct config *config, struct vyre_error *error) {
    *config = default_settings;
    if (!path)
        return VYRE_OK;
    FILE *file = fopen(path, "re");
    if (!file)
        return vyre_fail(error, VYRE_E_FILE, "Name a file that vyred can read, or none.",
                         "cannot open the config %s: %s", path, strerror(errno));
    vyre_status status = config_read(file, config, error);
    fclose(file);
    return status;
}

void config_free(struct config *config) {
    vyre_arena_free(&config->arena);
    vyre_string_free(&config->text);
}
