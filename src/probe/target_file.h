/* A binary that the target maps or may map: which file it is, and which names stand for it. */
#pragma once

#include <sys/stat.h>

#include "elf/build_id.h"

struct target_file {
    char *path;      /* as the kernel shows it */
    char *shown;     /* as the user is to be told of it */
    char *route;     /* by which it was last reached */
    char *root;      /* of the process that has it; see root.h */
    char *link_name; /* its SONAME, or "" */
    char *search_path;
    struct stat status;
    struct build_id build_id;
    bool is_on_overlay, is_program, is_static;

    bool is_mapped; /* by the target, now or earlier */
    bool is_probed;
    bool is_surveyed, may_interrupt, may_unwind; /* see target_file_survey() */
    /* Unless zero, the process that brought it in during the run, of which the user is yet to hear.
     */
    int late_pid;
    uint64_t late_time;

    /* Until target_file_rest(). */
    int fd;
    struct probe_target *opened;
};

/* NULL unless the route leads to a binary. */
struct target_file *target_file_new(const char *route, const char *root);
void target_file_free(struct target_file *file);

/* Whether the route, which has that status, leads to it. */
bool target_file_is_at(const struct target_file *file, const char *route,
                       const struct stat *status);
bool target_file_is_overwritten(const struct target_file *file);
/* Takes note of a way to it that works now. */
void target_file_reach(struct target_file *file, const char *route, const char *root);

enum name_fit {
    NAME_FITS_NOT,
    NAME_FITS_IF_IT_HAS, /* the function: by a glob, or as a static program holds its libraries */
    NAME_FITS,
};

bool name_is_glob(const char *name);
/* By the name alone, for a file that cannot be read. */
bool name_fits_label(const char *name, const char *label);
enum name_fit target_file_fit(const struct target_file *file, const char *name);

bool target_file_exports(const struct target_file *file, const char *symbol);
/* Tells from its imports whether it may handle signals, and whether it may unwind a stack. */
void target_file_survey(struct target_file *file);

/* Whether it can still be opened. A file that was deleted goes with its last process. */
bool target_file_is_within_reach(struct target_file *file);
/* It stays the file's. */
struct probe_target *target_file_open(struct target_file *file);
/* Lets go of what no probe uses. */
void target_file_rest(struct target_file *file);
